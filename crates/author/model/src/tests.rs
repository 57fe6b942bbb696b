//! Property tests of the whole resolver.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{Chosen, File, Host, HostError, Input, Resolution, ScriptProblem, Source, resolve};

struct NoFiles;

impl Host for NoFiles {
    fn is_folder(&mut self, _: &Path, _: &Path) -> Result<bool, HostError> {
        Ok(false)
    }

    fn read(&mut self, _: &Path, _: &Path) -> Result<Source, HostError> {
        Err(HostError::new("no files"))
    }

    fn check_starlark(&mut self, _: &str) -> Vec<ScriptProblem> {
        Vec::new()
    }
}

fn resolve_text(text: &str) -> Resolution {
    let file = File::parse(Source::detached("test.yaml", text), Chosen::ByName, &|_| None);
    resolve(Input { files: vec![file], ..Input::default() }, &mut NoFiles)
}

fn print(resolution: &Resolution) -> String {
    funi_yaml::emit_all(&resolution.output.resources().collect::<Vec<_>>())
}

/// Generates text from the pieces of placeholders, escapes and YAML syntax.
fn tricky_text() -> impl Strategy<Value = String> {
    let pieces = [
        "{{params.text}}",
        "$(params.any)",
        "{{ inputs.parameters.absent }}",
        "{{",
        "}}",
        "{",
        "$",
        "(",
        ")",
        "\\",
        "params.text",
        "${HOME}",
        " ",
        "\n",
        ": ",
        "#",
        "'",
        "\"",
        "010",
        "no",
        "é",
        "- ",
    ];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..6).prop_map(|pieces| pieces.concat())
}

fn tricky_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        tricky_text().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        Just(json!(0.5)),
        Just(json!(true))
    ];
    leaf.prop_recursive(2, 8, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((tricky_text(), inner), 0..3).prop_map(Value::from_iter),
            Just(json!({"$patch": "delete"})),
        ]
    })
}

fn package(text: &str, any: &Value, source: &str) -> Vec<Value> {
    let resource = |version: &str, kind: &str, spec: Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    let binding = json!({"params": [{"name": "url"}], "type": "bindings.http",
        "metadata": [{"name": "url", "value": "$(params.url)"}]});
    let template = json!({"params": [{"name": "text", "type": "string"}, {"name": "any"}], "functionSpec": {
        "handler": {"lang": "starlark", "source": source},
        "serving": {
            "params": {"WHOLE": "{{params.text}}", "PART": "{$(params.text)}{{params.text}}", "ANY": "{{params.any}}"},
            "bindings": [{"bindingRef": "a", "params": [{"name": "url", "value": "{{params.text}}"}]}],
            "outputs": [{"name": "out", "component": "a"}],
            "scaleOptions": {"keda": {"cooldownPeriod": 5, "maxReplicaCount": 3}}}}});
    let function = json!({"functionRef": {"name": "a"}, "scaleOptions": {"maxReplicas": 4},
        "params": [{"name": "text", "value": text}, {"name": "any", "value": any}],
        "functionSpec": {"serving": {"template": {"extra": "{{params.any}}"}}}});
    vec![
        resource("openfunction.io/v1beta1", "Binding", binding),
        resource("core.openfunction.io/v1beta1", "FunctionTemplate", template),
        resource("core.openfunction.io/v1beta1", "Function", function),
        json!({"provider": {"name": "openfaas"}, "functions": {"b": {"image": "app", "labels": {"a": "b"}}}}),
    ]
}

fn join(documents: &[Value]) -> String {
    documents.iter().map(Value::to_string).collect::<Vec<_>>().join("\n---\n")
}

/// Replaces the value that a walk of the tree meets at step `steps`.
fn damage(tree: &mut Value, steps: &mut usize, with: &Value) {
    *steps = steps.wrapping_sub(1);
    match tree {
        _ if *steps == 0 => *tree = with.clone(),
        Value::Array(items) => items.iter_mut().for_each(|item| damage(item, steps, with)),
        Value::Object(map) => map.values_mut().for_each(|value| damage(value, steps, with)),
        _ => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn values_arrive_whole_and_resolving_again_changes_nothing(text in tricky_text(), any in tricky_value(), source in tricky_text()) {
        let first = resolve_text(&join(&package(&text, &any, &source)[..3]));
        prop_assert_eq!(first.functions.len(), 1, "{:#?}", first.diagnostics);
        let workload = &first.functions[0].workload;
        prop_assert_eq!(&workload.environment["WHOLE"], &text);
        prop_assert_eq!(&workload.environment["PART"], &format!("{{{text}}}{text}"));
        prop_assert_eq!(&workload.params["any"], &any);
        prop_assert_eq!(&workload.pod_template.as_ref().unwrap()["extra"], &any);

        let second = resolve_text(&print(&first));
        prop_assert_eq!(print(&second), print(&first));
        prop_assert_eq!(&second.functions[0].workload, &crate::Workload { template: None, ..workload.clone() });
    }

    #[test]
    fn a_damaged_package_gives_an_error_or_a_fixed_point(mut steps in 1_usize..85, with in prop::option::weighted(0.8, tricky_value())) {
        let mut documents = package("a", &json!(1), "");
        for document in &mut documents {
            damage(document, &mut steps, with.as_ref().unwrap_or(&Value::Null));
        }
        let first = resolve_text(&join(&documents));
        prop_assert!(first.diagnostics.iter().all(|found| found.render(false).contains("test.yaml")));
        if !first.diagnostics.iter().any(crate::Diagnostic::is_error) {
            let is_function = documents[2]["kind"] == "Function" && documents[2]["apiVersion"] == crate::resource::CORE;
            prop_assert!(!is_function || first.functions.iter().any(|found| found.workload.id.name != "b"));
            prop_assert_eq!(print(&resolve_text(&print(&first))), print(&first));
        }
    }
}
