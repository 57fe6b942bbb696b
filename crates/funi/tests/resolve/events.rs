//! Components, their references, and the inputs and outputs that use them.

use funi_model::{Delivery, Setting};
use serde_json::json;

use crate::harness::{Folder, assert_error, function, resource, template, workload};

fn cron() -> String {
    let spec = "{params: [{name: every, value: 5s}], type: bindings.cron,
        metadata: [{name: schedule, value: '@every {{params.every}}'}]}";
    resource("Binding", "clock", spec)
}

fn serving(fields: &str) -> String {
    function("one", &format!("{{process: {{command: [cat]}}, serving: {{{fields}}}}}"))
}

const TICK: &str = "inputs: [{name: tick, component: cron}]";

#[test]
fn a_reference_passes_its_own_parameters() {
    let base = template(&format!(
        "{{params: [{{name: period, value: 1m}}], image: app, serving: {{runtime: async, {TICK},
          bindings: [{{name: cron, bindingRef: clock, params: [{{name: every, value: '$(params.period)'}}]}}]}}}}"
    ));
    let folder = Folder::of(&(cron() + &base + &function("one", "{functionRef: {name: base}}")));
    let expected = json!({"type": "bindings.cron", "metadata": [{"name": "schedule", "value": "@every 2h"}]});
    assert_eq!(folder.spec(&["-p", "one.period=2h"])["serving"]["bindings"], json!({"cron": expected}));

    let events = folder.workloads().remove(0).events.unwrap();
    assert_eq!(events.components["cron"].metadata["schedule"], Setting::Text("@every 1m".into()));
    assert_eq!((events.inputs[0].name.as_str(), events.delivery), ("tick", Delivery::DaprGrpc));
}

#[test]
fn a_component_does_not_see_the_functions_parameters() {
    let clock = resource(
        "Binding",
        "clock",
        "{type: bindings.cron, metadata: [{name: schedule, value: '$(params.x)'}]}",
    );
    let user = serving("bindings: {cron: {bindingRef: clock}}")
        .replace("{process", "{params: [{name: x, value: 1}], process");
    assert_error(&(clock + &user), "`x` is not declared");
}

#[test]
fn a_list_merges_with_a_map() {
    let metadata =
        "[{name: redisHost, value: a}, {name: redisPassword, secretKeyRef: {name: redis, key: pass}}]";
    let base = template(&format!(
        "{{image: app, serving: {{pubsub: [{{name: bus, spec: {{type: pubsub.redis, metadata: {metadata}}}}}]}}}}"
    ));
    let over = "{functionRef: base, serving: {pubsub: {bus: {metadata: [{name: redisHost, value: b}]}},
        outputs: [{name: out, component: bus, topic: t}]}}";
    let events = workload(&(base + &function("one", over))).events.unwrap();
    let settings: Vec<_> = events.components["bus"].metadata.values().cloned().collect();
    assert_eq!(
        settings,
        [Setting::Text("b".into()), Setting::Secret { name: "redis".into(), key: "pass".into() }]
    );
}

#[test]
fn an_input_may_name_a_component_of_the_package() {
    let folder = Folder::of(&(cron() + &serving("inputs: [{name: tick, component: clock}]")));
    assert_eq!(folder.spec(&[])["serving"]["bindings"]["clock"]["type"], "bindings.cron");
}

#[test]
fn wiring_is_checked() {
    let bus = "pubsub: {bus: {type: pubsub.kafka, metadata: [{name: brokers, value: a}, {name: allowedTopics, value: t}]}}";
    for (fields, expected) in [
        (TICK.to_owned(), "no component named `cron`"),
        (format!("{TICK}, bindings: {{cron: {{bindingRef: clok}}}}"), "did you mean `clock`"),
        (format!("{TICK}, bindings: {{cron: {{bindingref: clock}}}}"), "did you mean `bindingRef`"),
        (format!("{TICK}, pubsub: {{cron: {{pubsubRef: clock}}}}"), "`clock` is a Binding"),
        (
            format!("{TICK}, bindings: {{cron: {{bindingRef: clock, params: [{{name: every, value: x}}]}}}}"),
            "invalid schedule",
        ),
        (format!("{TICK}, bindings: {{cron: {{type: bindings.cron}}}}"), "needs `schedule`"),
        (format!("{TICK}, bindings: {{cron: {{type: pubsub.kafka}}}}"), "starts with `bindings.`"),
        (format!("{bus}, inputs: [{{name: a, component: bus}}]"), "missing field `topic`"),
        (format!("{bus}, inputs: [{{name: a, component: bus, topic: u}}]"), "does not allow the topic `u`"),
        (
            "annotations: {topic: cron-function, schedule: '* * * * *; 61 * * * *'}".into(),
            "`61` is no minute",
        ),
    ] {
        assert_error(&(cron() + &serving(&fields)), expected);
    }
}

#[test]
fn a_component_that_nothing_uses_is_a_warning() {
    let warnings = |text: &str| Folder::of(&(cron() + text)).warnings().concat();
    assert!(warnings("").contains("no function uses Binding `clock`"));
    assert!(
        warnings(&serving("bindings: [{bindingRef: clock}]"))
            .contains("no input or output uses component `clock`")
    );
}

#[test]
fn a_setting_among_the_resources_own_annotations_is_a_warning() {
    let annotated = "{name: one, annotations: {com.openfaas.retry.attempts: '3'}}";
    let text = function("one", "{image: app}").replace("{name: one}", annotated);
    assert!(Folder::of(&text).warnings().concat().contains("`serving.annotations`"));
}
