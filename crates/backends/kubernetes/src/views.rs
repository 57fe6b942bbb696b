//! What the platform keeps of each kind of object.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use funi_model::REBUILD_ANNOTATION;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::kind::Kind;
use crate::manifest::pod::items;
use crate::manifest::{BUILD_LABEL, DEPLOYED_ANNOTATION, FUNCTION_LABEL, PORT_ANNOTATION};
use crate::mirror::View;
use crate::status::Status;

/// On a namespace, with the value `1`: its functions are served.
pub(crate) const SERVED_ANNOTATION: &str = "openfaas";
/// On a namespace: the service accounts that its functions may assume, with commas between them.
pub(crate) const ACCOUNTS_ANNOTATION: &str = "funi.dev/service-accounts";

pub(crate) fn hash(value: &Value) -> String {
    hex::encode(&Sha256::digest(value.to_string())[..16])
}

/// A Function, template or component.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Resource {
    pub uid: String,
    pub generation: i64,
    pub created: Timestamp,
    pub deployed: Option<String>,
    pub rebuild: Option<String>,
    /// As JSON text, which is a fraction of a tree's size.
    pub spec: String,
    pub status: Status,
}

impl View for Resource {
    fn of(object: &DynamicObject) -> Option<Self> {
        let metadata = &object.metadata;
        let created = metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second());
        metadata.deletion_timestamp.is_none().then(|| Self {
            uid: metadata.uid.clone().unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            created: Timestamp::from_second(created).unwrap_or_default(),
            deployed: object.annotations().get(DEPLOYED_ANNOTATION).cloned(),
            rebuild: object.annotations().get(REBUILD_ANNOTATION).cloned(),
            spec: object.data["spec"].to_string(),
            status: Status::deserialize(&object.data["status"]).unwrap_or_default(),
        })
    }
}

/// A Deployment or Service, ours or not.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Child {
    /// The uid of the Function of the same name that controls it.
    pub owner: Option<String>,
    pub is_leaving: bool,
    pub replicas: u32,
    /// Of all that can drift.
    pub fingerprint: String,
}

impl View for Child {
    fn of(object: &DynamicObject) -> Option<Self> {
        let owner = object.owner_references().iter().find(|owner| {
            let is_ours = |kind: &Kind| owner.api_version == kind.api_version() && owner.kind == kind.name();
            owner.controller == Some(true)
                && Some(&owner.name) == object.metadata.name.as_ref()
                && Kind::FUNCTIONS.iter().any(is_ours)
        });
        let mut spec = object.data["spec"].clone();
        let replicas = spec.as_object_mut().and_then(|spec| spec.shift_remove("replicas"));
        Some(Self {
            owner: owner.map(|owner| owner.uid.clone()),
            is_leaving: object.metadata.deletion_timestamp.is_some(),
            replicas: replicas.and_then(|count| count.as_u64()?.try_into().ok()).unwrap_or(0),
            fingerprint: hash(&json!([spec, object.labels()])),
        })
    }
}

/// A Secret's contents are never kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SecretUse {
    Files,
    RegistryLogin,
    AccountToken,
}

impl View for SecretUse {
    fn of(object: &DynamicObject) -> Option<Self> {
        Some(match object.data["type"].as_str() {
            Some("kubernetes.io/dockerconfigjson" | "kubernetes.io/dockercfg") => Self::RegistryLogin,
            Some("kubernetes.io/service-account-token") => Self::AccountToken,
            _ => Self::Files,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Account {
    /// It has the label that OpenFaaS's manual gives a function's service account.
    pub is_for_functions: bool,
}

impl View for Account {
    fn of(object: &DynamicObject) -> Option<Self> {
        Some(Self { is_for_functions: object.labels().get("app").is_some_and(|app| app == "openfaas") })
    }
}

/// A namespace that asks to be served.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Served {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Served {
    pub(crate) fn allows_account(&self, name: &str) -> bool {
        self.annotations
            .get(ACCOUNTS_ANNOTATION)
            .is_some_and(|names| names.split(',').any(|allowed| allowed.trim() == name))
    }
}

impl View for Served {
    fn of(object: &DynamicObject) -> Option<Self> {
        let annotations = object.annotations();
        (annotations.get(SERVED_ANNOTATION)? == "1" && object.metadata.deletion_timestamp.is_none())
            .then(|| Self { labels: object.labels().clone(), annotations: annotations.clone() })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Job {
    pub uid: String,
    /// The uid of its run, or of the Function that it builds.
    pub owner: String,
    /// For a build: the name of that owner.
    pub builds: Option<String>,
    pub created: i64,
    /// `None` until it has ended.
    pub outcome: Option<Result<(), String>>,
}

impl View for Job {
    fn of(object: &DynamicObject) -> Option<Self> {
        let kinds = [Kind::Run.name(), Kind::Function.name()];
        let owner = object.owner_references().iter().find(|owner| kinds.contains(&owner.kind.as_str()))?;
        let holding =
            items(&object.data["status"]["conditions"]).filter(|condition| condition["status"] == "True");
        let mut outcomes = holding.filter_map(|condition| match condition["type"].as_str()? {
            "Complete" => Some(Ok(())),
            "Failed" => Some(Err(condition["message"].as_str().unwrap_or_default().to_owned())),
            _ => None,
        });
        let created = object.metadata.creation_timestamp.as_ref()?.0.as_second();
        object.metadata.deletion_timestamp.is_none().then(|| Self {
            uid: object.uid().unwrap_or_default(),
            owner: owner.uid.clone(),
            builds: object.labels().get(BUILD_LABEL).cloned(),
            created,
            outcome: outcomes.next(),
        })
    }
}

/// A function's pod that has not ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pod {
    pub function: String,
    pub address: Option<SocketAddr>,
    /// It gets no more calls, but those that it has may still send to outputs.
    pub is_leaving: bool,
    /// Its address is then its node's, and tells nobody apart.
    pub is_on_host_network: bool,
    /// By the kubelet's probes.
    pub is_ready: bool,
    /// `None` if only the kubelet can tell whether the pod is ready.
    pub check: Option<Check>,
    /// Why it will not start by waiting.
    pub trouble: Option<String>,
}

/// A pod's readiness probe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Check {
    pub port: u16,
    /// Without one, accepting a connection is enough.
    pub path: Option<String>,
    pub initial_delay: Duration,
    pub period: Duration,
    pub timeout: Duration,
}

impl View for Pod {
    fn of(object: &DynamicObject) -> Option<Self> {
        let status = &object.data["status"];
        if matches!(status["phase"].as_str(), Some("Succeeded" | "Failed")) {
            return None;
        }
        let port: u16 = object.annotations().get(PORT_ANNOTATION)?.parse().ok()?;
        let address = status["podIP"].as_str().and_then(|address| address.parse::<IpAddr>().ok());
        let holds = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        Some(Self {
            function: object.labels().get(FUNCTION_LABEL)?.clone(),
            address: address.map(|address| (address, port).into()),
            is_leaving: object.metadata.deletion_timestamp.is_some(),
            is_on_host_network: object.data["spec"]["hostNetwork"] == true,
            is_ready: items(&status["conditions"]).any(holds),
            check: Check::of(&object.data["spec"]),
            trouble: trouble(status),
        })
    }
}

impl Check {
    fn of(spec: &Value) -> Option<Self> {
        let has_sidecar = !spec["containers"][1].is_null()
            || items(&spec["initContainers"]).any(|container| container["restartPolicy"] == "Always");
        let probe = &spec["containers"][0]["readinessProbe"];
        let call = probe.get("httpGet").or(probe.get("tcpSocket"))?;
        let is_plain = call["scheme"] != "HTTPS" && call["host"].is_null() && call["httpHeaders"].is_null();
        if has_sidecar || !spec["readinessGates"].is_null() || probe["successThreshold"] != 1 || !is_plain {
            return None;
        }
        let seconds = |field| Duration::from_secs(probe[field].as_u64().unwrap_or(0));
        Some(Self {
            port: call["port"].as_u64()?.try_into().ok()?,
            path: call["path"].as_str().map(str::to_owned),
            initial_delay: seconds("initialDelaySeconds"),
            period: seconds("periodSeconds"),
            timeout: seconds("timeoutSeconds"),
        })
    }
}

pub(crate) fn trouble(status: &Value) -> Option<String> {
    let containers = items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
    containers.map(|container| &container["state"]["waiting"]).find_map(|waiting| {
        let reason = waiting["reason"]
            .as_str()
            .filter(|reason| !matches!(*reason, "ContainerCreating" | "PodInitializing"))?;
        Some(format!("{reason}: {}", waiting["message"].as_str().unwrap_or_default()))
    })
}
