//! Translates a workload to a Deployment and a Service, or to a Job. Nothing here does I/O.

mod build;
pub mod pod;
mod probes;

use std::collections::BTreeMap;

use funi_model::Workload;
use serde_json::{Value, json};

pub(crate) use self::build::BUILD_LABEL;
use crate::Settings;
use crate::kind::Kind;

/// Selects a function's pods.
pub(crate) const FUNCTION_LABEL: &str = "faas_function";
/// Selects a run's Jobs and their pods.
const RUN_LABEL: &str = "funi.dev/run";
pub(crate) const MANAGER_LABEL: &str = "app.kubernetes.io/managed-by";
pub(crate) const MANAGER: &str = "funi";
/// On a pod: where the gateway dials it.
pub(crate) const PORT_ANNOTATION: &str = "funi.dev/port";
/// On a Function: a new value replaces its pods, which pulls its tag again.
pub(crate) const DEPLOYED_ANNOTATION: &str = "funi.dev/deployed";

/// How long a pod that is to stop is left alone, so that every gateway has withdrawn it before it is signalled.
const WITHDRAWAL_SECONDS: u64 = 2;
const SERVICE_PORT: u16 = 8080;

/// A Function resource, and what it was resolved to.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub kind: Kind,
    pub uid: &'a str,
    pub deployed: Option<&'a str>,
    pub workload: &'a Workload,
    /// Those of the workload's secrets that hold a registry's login.
    pub pull_secrets: &'a [String],
}

impl Subject<'_> {
    /// Has no count of replicas, which is not the function's to say.
    pub(crate) fn deployment(&self, settings: &Settings) -> Value {
        json!({
            "apiVersion": Kind::Deployment.api_version(),
            "kind": Kind::Deployment.name(),
            "metadata": self.metadata(),
            "spec": {
                "selector": {"matchLabels": {FUNCTION_LABEL: self.workload.id.name}},
                "revisionHistoryLimit": 2,
                "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"}},
                "template": self.pod(settings),
            },
        })
    }

    pub(crate) fn service(&self) -> Value {
        json!({
            "apiVersion": Kind::Service.api_version(),
            "kind": Kind::Service.name(),
            "metadata": self.metadata(),
            "spec": {
                "type": "ClusterIP",
                "selector": {FUNCTION_LABEL: self.workload.id.name},
                "ports": [{"name": "http", "protocol": "TCP", "port": SERVICE_PORT, "targetPort": self.workload.port}],
            },
        })
    }

    pub(crate) fn job(&self, name: &str, settings: &Settings) -> Value {
        let (workload, run) = (self.workload, self.workload.run.as_ref());
        let mut spec = pod::spec(workload, self.pull_secrets, settings);
        spec["restartPolicy"] = "Never".into();
        let mut labels = self.labels();
        // A Function may have the same name, and must get no pod of this.
        labels.remove(FUNCTION_LABEL);
        labels.insert(RUN_LABEL, &workload.id.name);
        let annotations: BTreeMap<_, _> =
            pairs(&workload.annotations).filter(|(name, _)| is_key(name)).collect();
        let mut metadata = self.metadata();
        (metadata["name"], metadata["labels"]) = (json!(name), json!(labels));
        json!({
            "apiVersion": Kind::Job.api_version(),
            "kind": Kind::Job.name(),
            "metadata": metadata,
            "spec": {
                "backoffLimit": run.map(|run| run.retries),
                "activeDeadlineSeconds": run.and_then(|run| run.timeout).map(probes::seconds),
                "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec},
            },
        })
    }

    /// The pod template, with its metadata.
    pub(crate) fn pod(&self, settings: &Settings) -> Value {
        let workload = self.workload;
        let mut spec = pod::spec(workload, self.pull_secrets, settings);
        let grace = workload.timeouts.drain.as_millis().div_ceil(1000);
        let grace = u64::try_from(grace).unwrap_or(u64::MAX).saturating_add(WITHDRAWAL_SECONDS);
        pod::set_default(&mut spec, &["terminationGracePeriodSeconds"], json!(grace));

        let container = &mut spec["containers"][0];
        let port = json!([{"name": "http", "protocol": "TCP", "containerPort": workload.port}]);
        pod::set_default(container, &["ports"], port);
        pod::set_default(
            container,
            &["lifecycle", "preStop"],
            json!({"sleep": {"seconds": WITHDRAWAL_SECONDS}}),
        );
        probes::add(container, workload, self.kind, settings);

        let mut labels = self.labels();
        // An edit of the scaling settings is no reason to replace pods.
        labels.retain(|name, _| !name.starts_with("com.openfaas.scale."));
        let port = workload.port.to_string();
        let mut annotations: BTreeMap<&str, &str> =
            pairs(&workload.annotations).filter(|(name, _)| is_key(name)).collect();
        annotations.insert(PORT_ANNOTATION, &port);
        annotations.extend(self.deployed.map(|time| (DEPLOYED_ANNOTATION, time)));
        json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
    }

    fn metadata(&self) -> Value {
        let id = &self.workload.id;
        json!({
            "name": id.name,
            "namespace": id.namespace,
            "labels": self.labels(),
            "ownerReferences": [{
                "apiVersion": self.kind.api_version(),
                "kind": self.kind.name(),
                "name": id.name,
                "uid": self.uid,
                "controller": true,
            }],
        })
    }

    fn labels(&self) -> BTreeMap<&str, &str> {
        let given = pairs(&self.workload.labels).filter(|&(name, value)| is_label(name, value));
        given.chain([(FUNCTION_LABEL, self.workload.id.name.as_str()), (MANAGER_LABEL, MANAGER)]).collect()
    }
}

/// Names the labels and annotations that are left off the pods.
pub(crate) fn warnings(workload: &Workload) -> impl Iterator<Item = String> {
    let labels = pairs(&workload.labels).filter(|&(name, value)| !is_label(name, value));
    let annotations = pairs(&workload.annotations).filter(|(name, _)| !is_key(name));
    labels.map(|(name, _)| ("label", name)).chain(annotations.map(|(name, _)| ("annotation", name))).map(
        |(what, name)| format!("the {what} `{name}` is left off the pods, as Kubernetes would refuse it"),
    )
}

fn pairs(map: &BTreeMap<String, String>) -> impl Iterator<Item = (&str, &str)> {
    map.iter().map(|(name, value)| (name.as_str(), value.as_str()))
}

fn is_label(name: &str, value: &str) -> bool {
    is_key(name) && (value.is_empty() || is_word(value))
}

fn is_key(key: &str) -> bool {
    let is_domain =
        |text: &str| text.len() <= 253 && text.split('.').all(|part| funi_model::validate_name(part).is_ok());
    key.split_once('/').map_or_else(|| is_word(key), |(prefix, name)| is_domain(prefix) && is_word(name))
}

fn is_word(text: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|character| is_plain(character) || "-_.".contains(character))
}

#[cfg(test)]
mod tests;
