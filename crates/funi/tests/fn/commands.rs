//! Flags, pipes and output.

use serde_json::json;

use crate::harness::{CM, Folder, kptfile, values};

const LABELLED: &str = "  labels:\n    k: v\n";

#[test]
fn check_and_diff_write_nothing() {
    let folder = Folder::of(CM);
    folder.fails("eval --check -i set-labels -- k=v", "would change a.yaml");
    let patch = folder.passes("eval --diff -i set-labels -- k=v").stdout;
    assert_eq!(
        patch,
        "--- a/a.yaml\n+++ b/a.yaml\n@@ -2,3 +2,5 @@\n kind: ConfigMap\n metadata:\n   name: a\n+  labels:\n+    k: v\n"
    );
    assert_eq!(folder.text("a.yaml"), CM);
    assert_eq!(folder.passes("eval --check --diff --exec /bin/cat").stdout, "");
}

#[test]
fn output_goes_elsewhere_and_the_package_stays() {
    let text = format!("# head\n\n{CM}");
    let folder = Folder::new().with("sub/Kptfile", kptfile("")).with("sub/a.yaml", &text);
    let only = "--match-kind ConfigMap -i set-labels -- k=v";
    assert!(folder.passes(&format!("eval -o unwrap {only}")).stdout.ends_with(&format!("{text}{LABELLED}")));
    folder.passes(&format!("eval -o ../out/new {only}"));
    assert_eq!(folder.text("../out/new/sub/a.yaml"), format!("{text}{LABELLED}"));
    assert_eq!(folder.text("sub/a.yaml"), text);
    folder.fails(&format!("eval -o ../out/new {only}"), "already exists");
}

#[test]
fn a_pipe_keeps_files_comments_and_list_styles() {
    let text = format!("# head\n{CM}list:\n  # above\n  - 'x' # beside\n# foot\n");
    let folder = Folder::new()
        .with("d/a.yaml", &text)
        .with("b.json", r#"{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "b"}}"#);
    let evaluated = folder.piped("eval - -i set-labels -- k=v", &folder.passes("source").stdout);
    assert_eq!(folder.piped("sink ../out", &evaluated.stdout).code, Some(0));
    assert_eq!(folder.text("../out/d/a.yaml"), text.replace("list:", &format!("{LABELLED}list:")));
    let json: serde_json::Value = serde_json::from_str(&folder.text("../out/b.json")).unwrap();
    assert_eq!(json["metadata"], json!({"name": "b", "labels": {"k": "v"}}));
}

#[test]
fn bare_documents_can_be_piped() {
    let outcome = Folder::new().piped("eval - -o unwrap -i set-labels -- k=v", &format!("{CM}\n# foot\n"));
    assert_eq!(outcome.stdout, format!("{CM}{LABELLED}\n# foot\n"));
    Folder::new().fails("sink ../out", "standard input is empty");
}

#[test]
fn save_adds_a_step_and_then_replaces_it() {
    let folder = Folder::of(CM).with("Kptfile", kptfile("# kept")).with("f.star", "pass");
    folder.passes("eval -s -t mutator -i set-namespace --match-kind ConfigMap -- namespace=x");
    folder.passes("eval -s -t mutator -i set-namespace -- namespace=y");
    folder.passes("eval -s -t validator --star f.star -- k=1");
    let image = |name| format!("ghcr.io/kptdev/krm-functions-catalog/{name}");
    let expected = json!({
        "mutators": [{"image": image("set-namespace"), "configMap": {"namespace": "y"}}],
        "validators": [{"image": image("starlark"), "configMap": {"sourceFile": "f.star", "k": "1"}}],
    });
    assert_eq!(folder.values("Kptfile")[0]["pipeline"], expected);
    assert!(folder.text("Kptfile").contains("# kept"));
    folder.passes("render --check");
}

#[test]
fn save_does_not_replace_another_script() {
    let config = |name| {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{source: pass}}\n")
    };
    let folder = Folder::of(&config("a")).with("b.yaml", config("b")).with("Kptfile", kptfile(""));
    for script in
        ["--fn-config a.yaml", "--fn-config b.yaml", "-- source=pass", "-- source=1", "--fn-config a.yaml"]
    {
        folder.passes(&format!("eval -s -t validator -i starlark {script}"));
    }
    let saved = folder.values("Kptfile");
    let steps = saved[0]["pipeline"]["validators"].as_array().unwrap().iter();
    let steps: Vec<_> =
        steps.map(|step| step.get("configPath").unwrap_or(&step["configMap"]).clone()).collect();
    assert_eq!(steps, [json!("a.yaml"), json!("b.yaml"), json!({"source": "pass"}), json!({"source": "1"})]);
}

#[test]
fn exec_picks_the_function_by_kind_and_keeps_annotations() {
    let annotations = json!({"kustomize.config.k8s.io/id": "kind: ConfigMap\n", "config.k8s.io/id": "9"});
    let item = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "annotations": annotations}});
    let list = |config| json!({"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList", "items": [item], "functionConfig": config});
    let exec = |config| Folder::new().piped("exec", &list(config).to_string());
    let output = values(&exec(json!({"kind": "SetLabels", "labels": {"k": "v"}})).stdout).remove(0);
    assert_eq!(
        output["items"][0]["metadata"],
        json!({"name": "a", "annotations": annotations, "labels": {"k": "v"}})
    );
    let failed = exec(json!({"kind": "StarlarkRun", "source": "report('no')"}));
    assert_eq!((failed.code, &values(&failed.stdout)[0]["results"][0]["message"]), (Some(1), &json!("no")));
    assert!(exec(json!({"kind": "Other"})).stderr.contains("no built-in function"));
}

#[test]
fn mistakes_on_the_command_line_exit_with_one() {
    let folder = Folder::of(CM);
    folder.fails("eval", "--image");
    folder.fails("eval -i set-labels --fn-config a.yaml -- k=v", "cannot be used with");
    folder.fails("eval -i set-labels -- k=v word", "`word` is not KEY=VALUE");
    folder.fails("eval nowhere -i set-labels -- k=v", "cannot read nowhere");
}
