//! `funi new`.

use std::process::Stdio;

use crate::harness::{funi, read};
use crate::support::Package;

#[test]
fn two_commands_serve_a_function_from_an_empty_folder() {
    let package = Package::new("");
    funi(&package, "new hello").unwrap();
    package.up().get("hello?name=Ada").expect(200, "Hello, Ada!\n");
}

#[test]
#[ignore = "needs Python, Node.js and Go"]
fn every_language_starts_with_a_handler_that_answers() {
    let package = Package::new("");
    let languages = ["python3-http", "node", "node20", "golang-middleware"];
    for lang in languages {
        funi(&package, &format!("new {lang} --lang {lang}")).unwrap();
    }
    let up = package.up();
    for lang in languages {
        up.post(lang, "{}").expect(200, "Hello, world!\n");
        up.get(&format!("{lang}?name=Zo%C3%AB")).expect(200, "Hello, Zoë!\n");
    }
}

#[test]
fn a_stack_file_keeps_its_bytes() {
    let before = "\u{feff}# Ours\r\nprovider:\r\n    name: openfaas  # always\r\nfunctions:\r\n    old:\r\n        image: a:${TAG:-1}\r\n";
    let package = Package::new("");
    package.write("stack.yml", before);
    funi(&package, "new 123 --lang node22 --prefix localhost:5000/me/").unwrap();
    let added = "    \"123\":\r\n        lang: node22\r\n        handler: ./123\r\n        image: localhost:5000/me/123:latest\r\n";
    assert_eq!(read(&package, "stack.yml"), format!("{before}{added}"));
}

#[test]
fn what_cannot_be_made_changes_nothing() {
    let package = Package::new("");
    funi(&package, "new one").unwrap();
    package.write("taken/notes", "");
    let before = read(&package, "stack.yaml");
    for (arguments, cause) in [
        ("one --handler other", "has a function `one` already"),
        ("taken", "taken exists"),
        ("Two", "Two"),
        ("two --lang cobol", "no template `cobol`"),
        ("two --lang ../taken", "no template"),
        ("two --handler ../two", "inside"),
    ] {
        let complaint = funi(&package, &format!("new {arguments}")).unwrap_err();
        assert!(complaint.contains(cause), "{arguments}: {complaint}");
    }
    assert_eq!(read(&package, "stack.yaml"), before);
    assert!(!package.path().join("two").exists());
}

#[test]
fn several_at_once_lose_no_entry() {
    let package = Package::new("");
    let start =
        |number| package.funi().args(["new", &format!("f{number}")]).stderr(Stdio::null()).spawn().unwrap();
    for mut child in [0, 1, 2, 3, 4, 5].map(start) {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(read(&package, "stack.yaml").matches("lang: starlark").count(), 6);
}
