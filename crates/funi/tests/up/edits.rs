//! Editing files while `funi up` runs.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::{Package, Reply, Up, eventually, function, has_ended, server, starlark, test_server};

fn saying(text: &str) -> String {
    format!("def handle(request):\n    return {text:?}\n")
}

fn until_it_says(up: &Up, target: &str, text: &str) {
    eventually(text, || (up.get(target).text() == text).then_some(()));
}

#[test]
fn edits_under_load_fail_no_call() {
    let version = |number: u32| {
        server("process", &format!("params: {{MESSAGE: v{number}, START_DELAY_MS: 30}}"))
            + &starlark("script", &saying(&format!("v{number}")), "")
    };
    let up = Up::serving(&version(0));
    let done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        for target in ["process", "script", "process", "script"] {
            let (up, done) = (&up, &done);
            threads.spawn(move || {
                for _ in (0..10_000).take_while(|_| !done.load(Ordering::Relaxed)) {
                    up.get(target).expect_part(200, "v");
                    std::thread::sleep(std::time::Duration::from_millis(2));
                }
            });
        }
        for number in 1..=10 {
            up.package.write("functions.yaml", &version(number));
            until_it_says(&up, "process", &format!("v{number}"));
            until_it_says(&up, "script", &format!("v{number}"));
        }
        done.store(true, Ordering::Relaxed);
    });
}

#[test]
fn an_old_replica_finishes_its_calls_and_others_are_left_alone() {
    let up = Up::serving(&(server("f", "params: {MESSAGE: old}") + &server("other", "")));
    let (old, other) = (up.get("f/pid").text(), up.get("other/pid").text());
    let call = up.request("GET", "/function/f/sleep?1500").start().unwrap();
    up.process.wait_for("f | sleeping");
    up.package.write(
        "functions.yaml",
        &(server("f", "params: {MESSAGE: new}") + &server("other", "labels: {a: b}")),
    );
    until_it_says(&up, "f", "new");
    Reply::read(call).unwrap().expect(200, &old);
    eventually("the old replica's end", || has_ended(&old).then_some(()));
    up.get("other/pid").expect(200, &other);
}

#[test]
fn a_broken_edit_is_reported_and_the_last_good_version_serves() {
    let package = Package::new(&function("f", "handler: {lang: starlark, path: f.star}"));
    package.write("f.star", &saying("good"));
    let up = package.up();
    for (file, content, complaint) in [
        ("f.star", "def handle(request):\n    return (\n", "f.star:"),
        ("f.star", "def handle(request):\n    return misspelt\n", "misspelt"),
        ("f.star", "fail('at the top')\ndef handle(request):\n    pass\n", "at the top"),
        (
            "functions.yaml",
            "apiVersion: core.openfunction.io/v1beta1\nkind: Function\nspec: [\n",
            "functions.yaml:",
        ),
    ] {
        up.package.write(file, content);
        eventually(complaint, || {
            up.get("f").expect(200, "good");
            up.process.output().contains(complaint).then_some(())
        });
    }
    up.package.write("f.star", &saying("mended"));
    up.package.write("functions.yaml", &function("f", "handler: {lang: starlark, path: f.star}"));
    until_it_says(&up, "f", "mended");
}

#[test]
fn a_sleeping_function_whose_new_program_fails_wakes_as_the_old_one() {
    let up = Up::serving(&server("f", "params: {MESSAGE: good}"));
    up.package.write("functions.yaml", &function("f", "process: {command: [sh, -c, 'exit 3']}"));
    up.process.wait_for("f | updated");
    up.get("f").expect(200, "good");
    up.process.wait_for("the last good one keeps serving: it ended with exit status 3");
}

#[test]
fn a_value_of_the_wrong_type_leaves_the_running_function_untouched() {
    let with = |value: &str| {
        let spec = "scaleOptions: {maxReplicas: '{{params.n}}'}";
        server("f", spec).replace("spec: {", &format!("spec: {{params: [{{name: n, value: {value}}}], "))
    };
    let up = Up::serving(&with("5"));
    let pid = up.get("f/pid").text();
    up.package.write("functions.yaml", &with("five"));
    up.process.wait_for("maxReplicas");
    up.get("f/pid").expect(200, &pid);
}

#[test]
fn editing_a_servers_script_restarts_it() {
    let script = |message: &str| format!("MESSAGE={message} exec {}\n", test_server());
    let package = Package::new(&function("f", "process: {command: [sh, bin/serve.sh]}"));
    package.write("bin/serve.sh", &script("first"));
    let up = package.up();
    up.get("f").expect(200, "first");
    up.package.write("bin/serve.sh", &script("the-second"));
    until_it_says(&up, "f", "the-second");
}

#[test]
fn files_that_come_and_go_add_and_remove_functions() {
    let up = Up::serving("");
    up.package.write("more/new.yaml", &server("new", "params: {MESSAGE: here}"));
    up.process.wait_for(&format!("http://{}/function/new", up.address));
    until_it_says(&up, "new", "here");
    let pid = up.get("new/pid").text();
    std::fs::remove_dir_all(up.package.path().join("more")).unwrap();
    eventually("the removal", || (has_ended(&pid) && up.get("new").status == 404).then_some(()));
}

#[test]
fn a_file_that_an_editor_empties_for_a_moment_removes_nothing() {
    let up = Up::serving(&server("f", ""));
    let pid = up.get("f/pid").text();
    up.package.write("functions.yaml", "");
    std::thread::sleep(std::time::Duration::from_millis(150));
    up.package.write("functions.yaml", &(server("f", "") + &server("g", "")));
    up.process.wait_for("/function/g");
    up.get("f/pid").expect(200, &pid);
}

#[test]
fn a_pipeline_that_takes_all_memory_is_an_error_like_any_other() {
    let package =
        Package::new(&crate::support::starlark("f", "def handle(request): return 'still here'", ""));
    let step = "{image: starlark, configMap: {sourceFile: step.star}}";
    package.write(
        "Kptfile",
        &format!(
            "apiVersion: kpt.dev/v1\nkind: Kptfile\nmetadata: {{name: p}}\npipeline: {{mutators: [{step}]}}"
        ),
    );
    package.write("step.star", "pass");
    let up = package.up();
    up.package.write("step.star", "a = [1]\nfor _ in range(60): a = a + a");
    up.process.wait_for("step.star: the script took more than 2 GiB of memory");
    up.get("f").expect(200, "still here");
    up.package.write("step.star", "pass");
    up.process.wait_for("the package is sound again");
}
