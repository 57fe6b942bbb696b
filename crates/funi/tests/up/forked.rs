//! Programs that are started for each call.

use std::io::Write;

use crate::support::{Package, Up, eventually, has_ended, shell};

const MODES: [&str; 2] = ["streaming", "serializing"];

fn in_both_modes(script: &str, serving: &str) -> String {
    MODES.map(|mode| shell(mode, mode, script, serving)).concat()
}

fn written_pid(up: &Up, name: &str) -> String {
    let file = up.package.path().join(name);
    eventually("a process id", || std::fs::read_to_string(&file).ok().filter(|pid| pid.ends_with('\n')))
}

#[test]
fn a_program_sees_its_request_and_its_own_environment_only() {
    let up = Package::new(&in_both_modes("env", "params: {COLOUR: green}")).up_with(|command| {
        command.env("GATEWAY_TOKEN", "leaked");
    });
    for mode in MODES {
        let call = up.request("PUT", &format!("/function/{mode}/a%20b?x=1"));
        let seen = call.header("X-My-Header", "1").header("Proxy", "leaked").send().text();
        let (name, url) = (format!("OPENFAAS_NAME={mode}"), format!("OPENFAAS_URL=http://{}", up.address));
        for line in [
            "COLOUR=green",
            "Http_Method=PUT",
            "Http_Path=/a b",
            "Http_Query=x=1",
            "Http_X_My_Header=1",
            "FUNI_PARAMS={}",
            &name,
            &url,
        ] {
            assert!(seen.lines().any(|seen| seen == line), "{line} is not in {seen}");
        }
        assert!(!seen.contains("leaked"));
    }
}

#[test]
fn a_failed_program_is_a_500_and_its_errors_go_to_the_log() {
    let up = Up::serving(&in_both_modes("echo oops >&2; exit 3", ""));
    for mode in MODES {
        up.post(mode, "unread").expect(500, "exit status 3\n");
        up.process.wait_for(&format!("{mode} | oops"));
    }
}

#[test]
fn output_streams_and_a_late_failure_aborts_it() {
    let up =
        Up::serving(&shell("f", "streaming", "echo one; until [ -e go ]; do sleep 0.02; done; exit 3", ""));
    let mut reply = up.get("f");
    assert_eq!(reply.chunk().unwrap().unwrap(), b"one\n");
    up.package.write("go", "");
    assert!(reply.was_cut());
}

#[test]
fn the_deadline_kills_the_whole_process_group() {
    let up = Up::serving(&in_both_modes(
        "sleep 300 & echo $! > $OPENFAAS_NAME; wait",
        "params: {exec_timeout: 1}",
    ));
    for mode in MODES {
        up.get(mode).expect_part(504, "1s (exec_timeout)");
        let pid = written_pid(&up, mode);
        eventually("the grandchild's end", || has_ended(&pid).then_some(()));
    }
}

#[test]
fn a_caller_that_leaves_ends_its_program() {
    let up = Up::serving(&in_both_modes("echo $$ > $OPENFAAS_NAME; sleep 300", "params: {exec_timeout: 0}"));
    for mode in MODES {
        let connection = up.request("GET", &format!("/function/{mode}")).start().unwrap();
        let pid = written_pid(&up, mode);
        drop(connection);
        eventually("the program's end", || has_ended(&pid).then_some(()));
    }
}

#[test]
fn a_program_never_takes_a_broken_upload_for_a_whole_one() {
    let up = Up::serving(&shell("f", "streaming", "echo $$ > pid; cat > /dev/null; touch finished", ""));
    let mut connection = up.request("POST", "/function/f").header("Content-Length", "100").start().unwrap();
    connection.write_all(b"part").unwrap();
    let pid = written_pid(&up, "pid");
    drop(connection);
    eventually("the program's end", || has_ended(&pid).then_some(()));
    assert!(!up.package.path().join("finished").exists());
}

#[test]
fn a_body_too_large_to_hold_is_refused_unread() {
    let up = Up::serving(&shell("f", "serializing", "cat", ""));
    up.request("POST", "/function/f")
        .header("Content-Length", "300000000")
        .send()
        .expect_part(413, "256 MiB");
}
