//! `funi generate` and `funi crds`, which need no cluster.
#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use support::{FUNI, Package, repository};

const STACK: &str = "
provider: {name: openfaas}
functions:
  zed:
    image: example/${OWNER:-nobody}
    fprocess: cat
    namespace: dev
    environment: {version: 1.0, words: a b}
    labels: {mode: 010, com.openfaas.scale.min: 1}
    annotations: {github: true}
    limits: {memory: 20Mi}
    constraints: [pool=a]
    secrets: [key]
    readonly_root_filesystem: true
  abc: {image: 'registry:5000/abc:${TAG:-1}'}
";

fn generate(package: &Package, arguments: &[&str]) -> Result<String, String> {
    let output = package
        .funi()
        .arg("generate")
        .args(arguments)
        .env("OWNER", "me")
        .env("NO_PROXY", "*")
        .env_remove("TAG")
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn stack() -> Package {
    let package = Package::new("");
    package.write("stack.yml", STACK);
    package
}

/// Serves a store on loopback, and gives its URL.
fn store() -> String {
    const LIST: &str = r#"{"version": "0.2.0", "functions": [
        {"name": "env", "title": "Env", "images": {"x86_64": "example/alpine", "arm64": "example/arm:1"},
         "fprocess": "env", "labels": {"a": "store", "b": "store"}, "environment": null}]}"#;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/functions.json", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{LIST}", LIST.len()).unwrap();
        }
    });
    url
}

#[test]
fn a_stack_becomes_sorted_functions_that_keep_their_process_and_namespace() {
    insta::assert_snapshot!(generate(&stack(), &[]).unwrap(), @r#"
    ---
    apiVersion: openfaas.com/v1
    kind: Function
    metadata:
      name: abc
      namespace: openfaas-fn
    spec:
      name: abc
      image: registry:5000/abc:1
    ---
    apiVersion: openfaas.com/v1
    kind: Function
    metadata:
      name: zed
      namespace: dev
    spec:
      name: zed
      image: example/me:latest
      environment:
        fprocess: cat
        version: "1.0"
        words: a b
      labels:
        com.openfaas.scale.min: "1"
        mode: "010"
      annotations:
        github: "true"
      limits:
        memory: 20Mi
        cpu: ""
      constraints:
        - pool=a
      secrets:
        - key
      readOnlyRootFilesystem: true
    "#);
}

#[test]
fn flags_select_functions_and_set_their_namespace_and_tag() {
    let package = stack();
    for arguments in
        ["init -qb fix/it", "-c user.name=test -c user.email=test@example.com commit -qm start --allow-empty"]
    {
        assert!(
            Command::new("git")
                .args(arguments.split(' '))
                .current_dir(package.path())
                .status()
                .unwrap()
                .success()
        );
    }
    let printed = generate(&package, &["--filter", "z*", "-n", "prod", "--tag", "branch"]).unwrap();
    assert!(
        printed.contains("namespace: prod") && printed.contains("example/me:latest-fix-it-"),
        "{printed}"
    );
    assert!(!printed.contains("abc"), "{printed}");
    assert!(generate(&package, &["--regex", "^none"]).unwrap_err().contains("no function is selected"));
    assert!(generate(&package, &["-n", "Prod"]).unwrap_err().contains("not a valid name"));
}

#[test]
fn variables_can_be_left_for_another_tool() {
    let package = Package::new("");
    package.write("stack.yml", "provider: {name: openfaas}\nfunctions:\n  a:\n    image: ${OWNER}/a:1\n");
    assert!(generate(&package, &[]).unwrap().contains("image: me/a:1"));
    assert!(generate(&package, &["--envsubst=false"]).unwrap().contains("image: ${OWNER}/a:1"));
}

#[test]
fn a_function_comes_from_a_store() {
    let (package, url) = (Package::new(""), store());
    let from_store =
        |arguments: &[&str]| generate(&package, &[&["--url", &url, "--from-store"], arguments].concat());
    insta::assert_snapshot!(from_store(&["env", "--name", "mine", "--label", "b=flag"]).unwrap(), @r"
    ---
    apiVersion: openfaas.com/v1
    kind: Function
    metadata:
      name: mine
      namespace: openfaas-fn
    spec:
      name: mine
      image: example/alpine:latest
      environment:
        fprocess: env
      labels:
        a: store
        b: flag
    ");
    assert!(from_store(&["nv"]).unwrap_err().contains("the store has no function `nv`; it has env"));
    assert!(from_store(&["env", "--arch", "armhf"]).unwrap_err().contains("--arch takes arm64, x86_64"));
}

#[test]
fn the_charts_definitions_are_those_of_the_program() {
    let printed = Command::new(FUNI).arg("crds").output().unwrap().stdout;
    let committed = std::fs::read(repository().join("chart/crds/crds.yaml")).unwrap();
    assert!(printed == committed, "run: cargo run -- crds > chart/crds/crds.yaml");
}
