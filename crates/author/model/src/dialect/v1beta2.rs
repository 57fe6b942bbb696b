//! Rewrites OpenFunction's v1beta2 as v1beta1, whose checks then apply. Values keep their spans, so
//! errors name the fields as they were written.

use crate::report::Problems;
use crate::schema::SERVING;
use crate::tree::Value;
use crate::tree::shape::Shape::{self, Any, List, OneOf, Record, Unsupported};
use crate::tree::shape::{check_keys, optional, required};

const CHANNEL: Shape = Record(&[
    required("name", Any),
    optional("type", Any),
    optional("topic", Any),
    optional("operation", Any),
    optional("metadata", Any),
    optional("inputName", Any),
    optional("outputName", Any),
]);

const TRIGGERS: Shape = Record(&[
    optional(
        "http",
        Record(&[
            optional("port", Any),
            optional("route", Any),
            optional("engine", OneOf(&["knative", "keda"])),
        ]),
    ),
    optional("dapr", List(&CHANNEL)),
    optional("inputs", Unsupported("only `triggers.dapr` delivers events")),
]);

const OUTPUTS: Shape = List(&Record(&[required("dapr", CHANNEL)]));

const OWN_FIELDS: [&str; 3] = ["hooks", "tracing", "workloadType"];

pub(crate) fn downgrade(spec: &Value, problems: &mut Problems) -> Value {
    let Some(given) = spec.get("serving").filter(|serving| serving.is_map()) else { return spec.clone() };
    let given = check_keys(
        given,
        &[SERVING.fields(), &OWN_FIELDS.map(|name| optional(name, Any))].concat(),
        problems,
    );
    for plugin in ["hooks", "tracing"].into_iter().filter_map(|key| given.get(key)) {
        Unsupported("plugins and their tracing are not supported").conform(plugin, problems);
    }
    let triggers = given.get("triggers").map(|triggers| TRIGGERS.conform(triggers, problems));
    let trigger = |path| triggers.as_ref()?.at(path).cloned();
    let outputs = given.get("outputs").map(|outputs| OUTPUTS.conform(outputs, problems));

    let inputs = trigger("dapr").or(triggers.clone().filter(Value::is_invalid));
    let runtime = inputs.as_ref().map(|inputs| inputs.to_text("async"));
    let workload_type = given.get("workloadType").filter(|kind| kind.text() != Some("Deployment"));
    let serving = given
        .retaining(|key| !OWN_FIELDS.contains(&key))
        .with("runtime", runtime.or_else(|| given.get("runtime").cloned()).or(Some(given.to_text("knative"))))
        .with(
            "inputs",
            inputs.map(|inputs| channels(&inputs, "inputName")).or_else(|| given.get("inputs").cloned()),
        )
        .with("outputs", outputs.map(|outputs| channels(&outputs, "outputName")))
        .with("triggers", given.at("scaleOptions.keda.triggers").cloned())
        .with("scaleOptions.keda.triggers", None)
        .with("scaleOptions.keda.scaledObject.workloadType", workload_type.cloned());
    let moved = |key, path| trigger(path).or_else(|| spec.get(key).cloned());
    spec.with("port", moved("port", "http.port"))
        .with("route", moved("route", "http.route"))
        .with("serving", Some(serving))
}

fn channels(list: &Value, own_name: &str) -> Value {
    if !list.is_list() {
        return list.clone();
    }
    list.to_list(list.items().iter().map(|item| {
        let given = item.get("dapr").unwrap_or(item);
        let field = |key| given.get(key).filter(|value| value.text() != Some("")).cloned();
        let Some(component) = given.get("name") else { return given.to_invalid() };
        // The default name includes the topic, because one pub/sub component may serve several
        // topics.
        let with_topic = component.text().zip(given.text_at("topic")).filter(|(_, topic)| !topic.is_empty());
        let implied = with_topic.map(|(name, topic)| component.to_text(&format!("{name}-{topic}")));
        given.to_record([
            ("name", field(own_name).or(implied).or_else(|| Some(component.clone()))),
            ("component", Some(component.clone())),
            ("topic", field("topic")),
            ("operation", field("operation")),
            ("params", field("metadata")),
        ])
    }))
}
