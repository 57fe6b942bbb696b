//! The pipelines of Kptfiles.

use std::path::Path;

use serde_json::json;

use crate::harness::{CM, Folder, for_each, kptfile};

fn pipeline(annotation: &str, steps: &str) -> String {
    kptfile(&format!("  annotations: {{{annotation}}}\npipeline: # the steps\n  {steps}"))
}

/// Adds the step's `mark` to the `trail` of each ConfigMap.
fn marking(mark: &str) -> String {
    format!("{{image: starlark, configMap: {{sourceFile: mark.star, mark: {mark}}}}}")
}

fn nested(annotation: &str, root_steps: &str) -> Folder {
    let script =
        for_each("if r['kind'] == 'ConfigMap': r.setdefault('trail', []).append(ctx.params['mark'])");
    let mut folder = Folder::new();
    for (package, mark) in [("", "root"), ("b/", "b"), ("b/deep/c/", "c"), ("b2/", "b2")] {
        let steps =
            format!("mutators: [{}]\n  {}", marking(mark), if package.is_empty() { root_steps } else { "" });
        folder = folder.with(&format!("{package}Kptfile"), pipeline(annotation, &steps));
        folder = folder.with(&format!("{package}a.yaml"), CM).with(&format!("{package}mark.star"), &script);
    }
    folder
}

fn trails(folder: &Folder) -> serde_json::Value {
    ["", "b/", "b/deep/c/", "b2/"]
        .iter()
        .map(|package| folder.values(&format!("{package}a.yaml"))[0]["trail"].clone())
        .collect()
}

#[test]
fn subpackages_go_first_unless_the_root_asks_otherwise() {
    let folder = nested("", "");
    let kptfile = folder.text("Kptfile");
    assert!(folder.passes("render").stderr.contains("Successfully executed 4 function(s) in 4 package(s)."));
    assert_eq!(trails(&folder), json!([["root"], ["b", "root"], ["c", "b", "root"], ["b2", "root"]]));
    assert_eq!(folder.text("Kptfile"), kptfile);

    let folder = nested("kpt.dev/bfs-rendering: 'true'", "");
    folder.passes("render");
    assert_eq!(trails(&folder), json!([["root"], ["root", "b"], ["root", "b", "c"], ["root", "b2"]]));
}

#[test]
fn a_failure_writes_nothing_unless_the_root_asks_otherwise() {
    let failing = "validators: [{image: starlark, configMap: {source: \"fail('no')\"}}]";
    nested("", failing).fails("render", "fail: no");
    let folder = nested("kpt.dev/save-on-render-failure: 'true'", failing);
    folder.fails("render --check", "fail: no");
    assert_eq!(folder.piped("render", "").code, Some(1));
    assert_eq!(trails(&folder)[1], json!(["b", "root"]));
}

#[test]
fn the_edits_of_a_validator_are_dropped() {
    let folder = nested("", &format!("validators: [{}]", marking("validator")));
    folder.passes("render");
    assert_eq!(trails(&folder)[0], json!(["root"]));
}

#[test]
fn selectors_and_krmignore_limit_a_step() {
    let step = "mutators: [{image: set-labels, configMap: {k: v}, selectors: [{kind: ConfigMap}], exclude: [{name: b}]}]";
    let folder = Folder::of(&format!("{CM}---\n{}", CM.replace(": a", ": b")))
        .with("Kptfile", pipeline("", step))
        .with(".krmignore", "\u{feff}skip/\r\n*.tmpl.yaml\r\n")
        .with("skip/a.yaml", CM)
        .with("x.tmpl.yaml", "{{ not yaml")
        .with("skip/sub/Kptfile", kptfile(""))
        .with("skip/sub/x.tmpl.yaml", CM);
    folder.passes("render");
    let labelled = ["a.yaml", "Kptfile", "skip/a.yaml", "skip/sub/x.tmpl.yaml"]
        .map(|name| folder.text(name).matches("  k: v\n").count());
    assert_eq!(labelled, [1, 0, 0, 1]);
}

#[test]
fn a_step_sees_earlier_edits_of_its_configuration() {
    let steps = "mutators: [{image: apply-setters, configMap: {n: new}}, {image: set-namespace, configPath: ./c.yaml}]";
    let config = format!("{CM}data:\n  namespace: old # kpt-set: ${{n}}\n");
    let folder = Folder::of(CM).with("Kptfile", pipeline("", steps)).with("c.yaml", config);
    folder.passes("render");
    assert_eq!(folder.values("a.yaml")[0]["metadata"]["namespace"], "new");
}

#[test]
fn a_faulty_kptfile_is_named_with_its_line() {
    for (step, expected) in [
        (
            "{image: set-labels, configmap: {}}",
            "Kptfile:8:34: unknown field `configmap`; did you mean `configMap`?",
        ),
        ("{name: x}", "Kptfile:8:14: a step needs one of `image` and `exec`"),
        ("{exec: /bin/cat}", "pass --allow-exec"),
        ("{image: --privileged/x}", "is not the name of an image"),
        ("{image: set-labels, configMap: {k: [1]}}", "`configMap.k` must be a string"),
        ("{image: set-labels, configPath: ../a.yaml}", "a file of its package"),
        ("{image: set-labels, configPath: b.yaml}", "b.yaml: the package has no such file"),
        ("{image: example.test/other}", "is not built in, and needs a container"),
    ] {
        Folder::of(CM)
            .with("Kptfile", pipeline("", &format!("mutators: [{step}]")))
            .fails("render", expected);
    }
    Folder::of(CM).fails("render", "has no Kptfile");
}

#[test]
fn the_example_renders_once_and_for_all() {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/pipeline");
    let files = std::fs::read_dir(example).unwrap().map(|entry| entry.unwrap());
    let folder = files.fold(Folder::new(), |folder, file| {
        folder.with(file.file_name().to_str().unwrap(), std::fs::read(file.path()).unwrap())
    });
    folder.fails("render --check", "would change app.yaml");
    folder.passes("render");
    folder.passes("render --check");
    let text = folder.text("app.yaml");
    assert!(
        ["nginx:1.27 # kpt-set", "memory: 256Mi", "<h1>", "namespace: shop"]
            .iter()
            .all(|part| text.contains(part))
    );
    let unpinned = folder.text("Kptfile").replace("\"1.27\"", "latest");
    folder.with("Kptfile", unpinned).fails("render", "nginx:latest is not pinned");
}
