//! The manual's commands and handlers do what it says.

use std::path::Path;
use std::process::Command;

use crate::harness::{funi, handler};
use crate::support::{FUNI, Package, outcome, repository, transcript};

fn page(name: &str) -> String {
    std::fs::read_to_string(repository().join("docs").join(name)).unwrap()
}

fn block<'a>(page: &'a str, language: &str) -> &'a str {
    page.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap()
}

#[test]
#[ignore = "needs Python"]
fn the_first_steps_work() {
    let (page, package) = (page("languages.md"), Package::new(""));
    let path = format!("{}:{}", Path::new(FUNI).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let folder = package.path();
    let run = |command: &str| {
        let mut shell = Command::new("sh");
        outcome(
            shell
                .args(["-c", &format!("{command} 2>&1")])
                .current_dir(&folder)
                .env("PATH", &path)
                .env("no_proxy", "*"),
            "",
        )
        .unwrap()
    };
    let steps = transcript(&page);
    let [(new, created), ("funi up", banner), calls @ ..] = &steps[..] else { panic!("{steps:?}") };
    assert_eq!(run(new), *created);
    let up = package.up();
    let here = |text: &str| text.replace("127.0.0.1:8080", &up.address);
    up.process.wait_for(&here(banner));
    for (command, shown) in calls {
        crate::support::eventually(command, || (run(&here(command)) == *shown).then_some(()));
    }
}

#[test]
#[ignore = "needs Python, Node.js and Go"]
fn each_handler_counts_to_three() {
    let page = page("languages.md");
    for (lang, language, file) in [
        ("python3-http", "python", "handler.py"),
        ("node", "js", "handler.js"),
        ("golang-middleware", "go", "handler.go"),
    ] {
        handler(lang, &[(file, block(&page, language))]).up().get("f").expect(200, "0\n1\n2\n");
    }
}

#[test]
fn the_function_with_a_build_resolves() {
    let resolved = funi(&Package::new(block(&page("builds.md"), "yaml")), "resolve").unwrap();
    assert!(resolved.contains("FUNC_RETURN: Hello world!"), "{resolved}");
}
