//! `catalog init` and `catalog check`.

use crate::harness::{Desk, GREETER, LABELS};
use crate::support::repository;

const CHECK: &str = "funi catalog check registry";
const PUBLISHER: &str = "registry/publishers/acme/publisher.yaml";

#[test]
fn a_new_registry_is_sound_and_takes_more_publishers() {
    let desk = Desk::with_registry();
    desk.write("registry/README.md", "Ours");
    desk.passes("funi catalog init registry --publisher ops --type organisation --maintainer @ops/platform");
    desk.prints(
        &format!("{CHECK} --strict"),
        "2 publishers, 4 entries, 4 examples passed: 0 errors, 0 warnings",
    );
    assert_eq!(desk.text("registry/README.md"), "Ours");
    desk.fails("funi catalog init registry --publisher ops --maintainer a@b.example", "exists already");
    for workflow in ["check", "nightly"] {
        let text = desk.text(&format!("registry/.github/workflows/{workflow}.yaml"));
        assert!(funi_yaml::parse_one(&text, funi_yaml::SourceId::NONE).unwrap().get("jobs").is_some());
    }
}

#[test]
fn each_fault_is_named_with_its_place() {
    let (definition, template) = (format!("{LABELS}/definition.yaml"), format!("{GREETER}/template.yaml"));
    let script = "starlark: {path: main.star}";
    let exec = "exec: {platforms: [{bin: f, os: linux, arch: amd64, uri: 'https://acme.example/f'}]}";
    let handler = "handler: {lang: starlark, path: handler.star}";
    let dangling = format!("{handler}\n    serving: {{bindings: {{clock: {{bindingRef: gone}}}}}}");
    let cases = [
        (
            &*definition,
            "idempotent",
            "idempotnet",
            "definition.yaml:10:7: error: spec.versions[0]: unknown field `idempotnet`; did you mean `idempotent`?",
        ),
        (&definition, "usage: README.md", "usage: READ.md", "the entry has no file `READ.md`"),
        (&definition, script, "container: {image: 'acme.example/f:v1'}", "missing field `sha256`"),
        (&definition, script, exec, "platforms[0]: missing field `sha256`"),
        (&definition, script, "builtin: set-labels", "only the built-in catalog"),
        (&definition, "required: [labels]", "requried: [labels]", "did you mean `required`?"),
        (&definition, "  group:", "  publisher: other\n  group:", "expected the name of the publisher"),
        (
            &definition,
            "fn.acme.example\n  names: {kind: RequireLabels}",
            "fn.kpt.dev\n  names: {kind: SetLabels}",
            "no catalog can shadow",
        ),
        (&format!("{LABELS}/main.star"), "report(", "reprot(", "main.star:11: error"),
        (&template, "release: 1.0.0", "release: 1.0", "template.yaml:8:12: error: spec.release"),
        (&template, "handler.star", "gone.star", "the entry has no file `gone.star`"),
        (&template, handler, &dangling, "there is no Binding named `gone`"),
        (&template, handler, "image: acme.example/f:v1", "needs its digest"),
        (&template, "name: greeter", "name: other", "expected its folder's name"),
        (
            &template,
            "apiVersion",
            "{apiVersion: v1, kind: Secret, metadata: {name: a}}\n---\napiVersion",
            "only resources are its template and components",
        ),
        (
            &format!("{GREETER}/examples/spanish.yaml"),
            "greeting",
            "greting",
            "spanish.yaml: error: unknown parameter `greting`",
        ),
        (PUBLISHER, "type: community", "type: company", "missing field `domain`"),
        (PUBLISHER, "- team@acme.example", "- The team", "neither a mail address nor an @account"),
        (PUBLISHER, "    license: Apache 2.0", "    tags: []", "missing field `license`"),
    ];
    for (file, old, new, expected) in cases {
        let desk = Desk::with_registry();
        desk.edit(file, old, new);
        desk.fails("funi catalog build registry", expected);
        assert!(!desk.path("site").exists());
    }
}

#[test]
fn no_entry_is_anonymous_or_defined_twice() {
    let desk = Desk::with_registry();
    desk.passes(&format!(
        "cp -r {LABELS} {LABELS}-2; cp -r {GREETER} copy; mv copy {GREETER}/1.0.0; rm {PUBLISHER}"
    ));
    let output =
        desk.fails(CHECK, "publisher.yaml: error: this file is missing, and no entry may be anonymous");
    assert!(output.contains("RequireLabels of fn.acme.example/v1 is defined twice"), "{output}");
    assert!(output.contains("acme/greeter@1.0.0 is defined twice"), "{output}");
}

#[test]
fn an_example_must_give_its_expected_output() {
    let desk = Desk::with_registry();
    desk.edit(&format!("{GREETER}/handler.star"), "%s!", "%s?");
    desk.edit(&format!("{LABELS}/main.star"), "not in", "in");
    let output = desk.fails(CHECK, "-Hola, Ada!\n+Hola, Ada?");
    assert!(output.contains("missing.yaml: error: the function must fail, and it passes"), "{output}");
}

#[test]
fn an_examples_program_runs_only_when_allowed() {
    let desk = Desk::with_registry();
    let process = format!("process: {{command: [touch, {:?}]}}", desk.path("ran"));
    desk.edit(&format!("{GREETER}/template.yaml"), "handler: {lang: starlark, path: handler.star}", &process);
    desk.write(&format!("{GREETER}/examples/spanish.yaml"), "expected: {status: 0}");
    desk.fails(&format!("{CHECK} --strict"), "warning: this example is not run");
    assert!(!desk.path("ran").exists());
    desk.prints(&format!("{CHECK} --strict --allow-exec && ls ran"), "2 examples passed");
}

#[test]
fn a_publisher_needs_the_proof_of_its_type() {
    let desk = Desk::new();
    desk.passes("funi catalog init registry --publisher acme --type company --maintainer team@acme.example");
    desk.prints(CHECK, "warning: no commit proves this publisher yet");
    let commit = "git -C registry commit -q -m Publish";
    desk.passes(&format!(
        "git -C registry init -q && git -C registry add . && {commit} --author 'A <a@notacme.example>'"
    ));
    desk.fails(CHECK, "is from a@notacme.example, and not from an address at acme.example");
    desk.passes(&format!("{commit} --amend --reset-author"));
    desk.fails(&format!("{CHECK} --strict"), "is not signed");

    desk.edit(PUBLISHER, "company", "organisation");
    desk.fails(CHECK, "CODEOWNERS gives this to no team of the organisation");
    desk.edit(PUBLISHER, "organisation", "community");
    desk.passes("echo '*.star @someone' >> registry/.github/CODEOWNERS");
    desk.fails(CHECK, "handler.star: error: CODEOWNERS gives this to no maintainer of `acme`");
}

#[test]
fn the_nightly_check_names_the_maintainers_to_tell() {
    let desk = Desk::with_registry();
    desk.write("site/tool", "#!/bin/sh\ncat\n");
    let platform = format!(
        "bin: tool, os: linux, arch: amd64, uri: '{}/tool', sha256: '{}'",
        desk.serve(),
        desk.digest("site/tool")
    );
    desk.define("tool", "Tool", &format!("{{exec: {{platforms: [{{{platform}}}]}}}}"));
    desk.passes(&format!("{CHECK} --online"));
    desk.write("site/tool", "other");
    desk.fails(&format!("{CHECK} --online"), "/tool has the digest");
    desk.passes(&format!("rm site/tool && {CHECK}"));
    desk.fails(&format!("{CHECK} --online"), "404 Not Found; tell team@acme.example");
}

#[test]
#[ignore = "needs the public manifests"]
fn the_one_real_definition_loads_and_is_told_what_it_lacks() {
    let registry = repository().join("../shared/manifests/krm-functions-registry");
    let output =
        Desk::new().fails(&format!("funi catalog check {}", registry.display()), "1 publisher, 1 entry");
    for lack in [
        "no entry may be anonymous",
        "spec.publisher: expected",
        "missing field `sha256`",
        "\"bool\" is no type",
        "CODEOWNERS",
    ] {
        assert!(output.contains(lack), "{lack}\n{output}");
    }
}
