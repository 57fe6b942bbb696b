//! The ways to give a script its source and its parameters, and to hear back from it.

use serde_json::json;

use crate::harness::{CM, Folder, for_each, kptfile, resource};

const SCRIPT: &str =
    "for r in ctx.resource_list['items']: r.update({'data': ctx.params} if r['kind'] == 'ConfigMap' else {})";

fn starlark_run(rest: &str) -> String {
    resource("fn.kpt.dev/v1alpha1", "StarlarkRun", "run", rest)
}

#[test]
fn every_form_gives_the_script_its_parameters() {
    let (flat, nested) = (json!({"k": "1"}), json!({"k": {"list": [1, true]}}));
    let params = "{k: {list: [1, true]}}";
    let step = |config: &str| kptfile(&format!("pipeline:\n  mutators:\n  - {{image: starlark, {config}}}"));
    let inline = format!("eval -i starlark -- \"source={SCRIPT}\" k=1");
    let with_file = "eval -i starlark --fn-config ../config.yaml";
    let beside = |text: String| ("../config.yaml", text);
    let cases = [
        (with_file, beside(starlark_run(&format!("source: \"{SCRIPT}\"\nparams: {params}"))), &nested),
        (with_file, beside(format!("{CM}data: {{source: \"{SCRIPT}\", k: '1'}}")), &flat),
        (&inline, beside(String::new()), &flat),
        ("eval --star lib/f.star -- k=1", beside(String::new()), &flat),
        (
            "eval --star lib/f.star --fn-config ../config.yaml",
            beside(resource("a.b/v1", "Mine", "m", &format!("spec: {params}"))),
            &nested,
        ),
        ("render", ("Kptfile", step(&format!("configMap: {{source: \"{SCRIPT}\", k: 1}}"))), &flat),
        ("render", ("Kptfile", step("configMap: {sourceFile: lib/f.star, k: 1}")), &flat),
        ("render", ("Kptfile", step("configPath: lib/run.yaml")), &nested),
    ];
    for (line, (name, text), expected) in cases {
        let run = starlark_run(&format!("sourceFile: f.star\nparams: {params}"));
        let folder = Folder::of(CM).with("lib/f.star", SCRIPT).with("lib/run.yaml", run).with(name, &text);
        folder.passes(line);
        assert_eq!(&folder.values("a.yaml")[0]["data"], expected, "{line}\n{text}");
    }
}

#[test]
fn reports_become_results_and_an_error_fails_the_run() {
    let script =
        for_each("r['x'] = 1; report('odd', 'warning'); report('no data', resource=r, field='data')");
    let folder = Folder::of(CM).with("f.star", script);
    folder.fails("eval --star f.star", "[error] v1/ConfigMap/a data: no data");
    assert_eq!(folder.piped("eval --star f.star --results-dir ../out", "").code, Some(1));
    let results = &folder.values("../out/results.yaml")[0];
    assert_eq!(results["exitCode"], 1);
    let error = json!({
        "message": "no data", "severity": "error", "resourceRef": {"apiVersion": "v1", "kind": "ConfigMap", "name": "a"},
        "field": {"path": "data"}, "file": {"path": "a.yaml"},
    });
    assert_eq!(results["items"][0]["results"], json!([{"message": "odd", "severity": "warning"}, error]));
}

#[test]
fn a_traceback_names_each_file_and_line() {
    let folder = Folder::of(CM)
        .with("f.star", "load('lib/outer.star', 'outer')\n\nouter()")
        .with("lib/outer.star", "load('inner.star', 'inner')\ndef outer():\n\twhile True:\n\t\tinner()")
        .with("lib/inner.star", "def inner():\n  return {}['key']");
    let stderr = folder.fails("eval --star f.star", "Traceback").stderr;
    let places = ["f.star:3:1: in <toplevel>", "lib/outer.star:4:", "lib/inner.star:2:10: in inner"];
    assert!(places.iter().all(|place| stderr.contains(place)), "{stderr}");
    folder.with("f.star", "x = 1\nif x\n").fails("eval --star f.star", "f.star:2:");
}

#[test]
fn a_script_sees_only_the_variables_that_it_is_given() {
    let folder = Folder::of(CM).with("f.star", "print(ctx.environment)");
    assert!(folder.passes("eval --star f.star").stderr.contains("    {}\n"));
    assert!(
        folder
            .passes("eval --star f.star -e SECRET -e A=b")
            .stderr
            .contains(r#"{"SECRET": "hidden", "A": "b"}"#)
    );
}

#[test]
fn output_that_is_no_resource_is_refused() {
    for (script, expected) in [
        ("ctx.resource_list['items'] = None".into(), "must leave a list"),
        ("ctx.resource_list['items'].append({'kind': 'X'})".into(), "lacks `apiVersion`"),
        (for_each("r['s'] = set([1])"), "type set cannot be written"),
        (for_each("r['self'] = r"), "holds itself"),
        (
            "items = ctx.resource_list['items']\nitems.append(items[0])".into(),
            "two resources have the index 0 in a.yaml",
        ),
        ("def f(): f()\nf()".into(), "stack overflow"),
    ] {
        Folder::of(CM).with("f.star", &script).fails("eval --star f.star", expected);
    }
}

#[test]
fn new_resources_get_files_and_removed_ones_take_theirs() {
    let script = "ctx.resource_list['items'] = [{'apiVersion': 'v1', 'kind': 'Secret', 'metadata': {'name': 's', 'namespace': 'x'}}]";
    let folder = Folder::of(CM).with("mixed.yaml", format!("{CM}---\nno: resource\n")).with("f.star", script);
    folder.passes("eval --star f.star");
    assert!(!folder.path("a.yaml").exists());
    assert_eq!(folder.text("mixed.yaml"), "no: resource\n");
    assert_eq!(
        folder.text("x/secret_s.yaml"),
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: s\n  namespace: x\n"
    );
}
