//! The variables that OpenFunction's frameworks and Dapr's SDKs read.

use serde_json::{Map, Value, json};

use super::{Channel, Delivery, Events, Workload};

impl Workload {
    /// Whether its replicas need something to stand in for Dapr's sidecar.
    pub fn needs_sidecar(&self) -> bool {
        self.events
            .as_ref()
            .is_some_and(|events| !events.outputs.is_empty() || events.delivery != Delivery::Http)
    }

    /// Whether it serves gRPC, and no plain HTTP.
    pub fn speaks_grpc(&self) -> bool {
        self.events.as_ref().is_some_and(|events| events.delivery == Delivery::DaprGrpc)
    }

    /// The variables that OpenFunction's frameworks read, for a replica that listens on `port`.
    pub(super) fn framework_variables(&self, port: u16) -> Vec<(&'static str, String)> {
        if !self.has_framework {
            return Vec::new();
        }
        let (older, newer) = self.contexts(port);
        vec![
            ("FUNC_CONTEXT", older.to_string()),
            ("FUNC_CONTEXT_V1BETA2", newer.to_string()),
            ("POD_NAME", self.id.name.clone()),
            ("POD_NAMESPACE", self.id.namespace.clone()),
            ("APP_PROTOCOL", if self.speaks_grpc() { "grpc" } else { "http" }.to_owned()),
        ]
    }

    /// The contexts of v1beta1 and of v1beta2.
    fn contexts(&self, port: u16) -> (Value, Value) {
        let events = self.events.as_deref();
        let is_async =
            events.is_some_and(|events| events.delivery != Delivery::Http && !events.inputs.is_empty());
        let each = |channels: fn(&Events) -> &[Channel]| {
            events.into_iter().flat_map(move |events| {
                channels(events)
                    .iter()
                    .filter_map(|channel| Some((channel, &events.components.get(&channel.component)?.kind)))
            })
        };
        let describe = |(channel, kind): (&Channel, &String)| {
            let uri = channel.topic.as_ref().unwrap_or(&channel.component);
            let operation = channel.operation.as_deref().unwrap_or_default();
            let described = json!({"uri": uri, "topic": channel.topic, "componentName": channel.component, "componentType": kind, "metadata": channel.metadata, "operation": operation});
            (channel.name.clone(), described)
        };
        let inputs: Map<_, _> = each(|events| &events.inputs).filter(|_| is_async).map(describe).collect();
        let outputs: Map<_, _> = each(|events| &events.outputs).map(describe).collect();
        let trigger = |(input, kind): (&Channel, _)| json!({"name": input.component, "type": kind, "topic": input.topic, "inputName": input.name});
        let triggers = if is_async {
            json!({"dapr": each(|events| &events.inputs).map(trigger).collect::<Vec<_>>()})
        } else {
            json!({"http": {"port": port}})
        };
        let newer = json!({
            "name": self.id.name,
            "version": self.version.as_deref().unwrap_or("latest"),
            "triggers": triggers,
            "inputs": inputs,
            "outputs": outputs,
        });
        let mut older = newer.clone();
        (older["runtime"], older["port"]) =
            (if is_async { "Async" } else { "Knative" }.into(), port.to_string().into());
        (older, newer)
    }
}
