//! The view of a function's pod.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pod_status::{Crash, PodStatus};
use crate::labels::{FUNCTION_LABEL, PORT_ANNOTATION};
use crate::mirror::View;

/// A container that has run for this long since its last crash counts as recovered.
const RECOVERY: SignedDuration = SignedDuration::from_mins(1);

/// A function's pod that has not ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pod {
    pub function: String,
    pub address: Option<SocketAddr>,
    /// A terminating pod gets no more calls, but its open calls may still send to outputs.
    pub is_terminating: bool,
    /// A pod on the host's network has its node's address, so the address does not identify it.
    pub is_on_host_network: bool,
    /// Whether the kubelet's probes have found it ready.
    pub is_ready: bool,
    /// The probe that the gateway may run itself, or `None` if only the kubelet can tell whether the pod is ready.
    pub probe: Option<ReadinessProbe>,
    /// Why the kubelet cannot start one of its containers.
    pub start_error: Option<String>,
    pub crash: Option<Box<Crash>>,
}

impl Pod {
    /// Says why the pod cannot start or keeps crashing. A pod that is ready again after one crash does not fail.
    pub(crate) fn failure(&self, now: Timestamp) -> Option<&str> {
        let is_recovered = self.recovers_at().is_some_and(|time| time <= now);
        let crash =
            self.crash.as_ref().filter(|crash| !is_recovered && (!self.is_ready || crash.restarts > 1));
        self.start_error.as_deref().or(crash.map(|crash| crash.cause.as_str()))
    }

    /// When the last crash stops counting, if the container keeps running.
    pub(crate) fn recovers_at(&self) -> Option<Timestamp> {
        self.crash.as_ref()?.restarted?.checked_add(RECOVERY).ok()
    }

    /// Whether one of its containers could not be started, or has crashed and has not been started again.
    pub(crate) fn is_down(&self) -> bool {
        self.start_error.is_some() || self.crash.as_ref().is_some_and(|crash| crash.restarted.is_none())
    }

    /// Whether the kubelet waits before it tries again. It restarts a container at once only after its first crash.
    pub(crate) fn is_backing_off(&self) -> bool {
        self.is_down() && self.crash.as_ref().is_none_or(|crash| crash.restarts > 0)
    }
}

impl View for Pod {
    fn of(object: &DynamicObject) -> Option<Self> {
        let function = object.labels().get(FUNCTION_LABEL)?.clone();
        let port: u16 = object.annotations().get(PORT_ANNOTATION)?.parse().ok()?;
        let (spec, status) = (PodSpec::deserialize(&object.data["spec"]).ok()?, PodStatus::of(object));
        (!status.has_ended()).then(|| Self {
            function,
            address: status.pod_ip.parse::<IpAddr>().ok().map(|address| (address, port).into()),
            is_terminating: object.metadata.deletion_timestamp.is_some(),
            is_on_host_network: spec.host_network,
            is_ready: status.is_ready(),
            probe: spec.into_probe(),
            start_error: status.start_error(),
            crash: status.last_crash().map(Box::new),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ReadinessProbe {
    pub port: u16,
    /// Without a path, the probe passes when a connection is accepted.
    pub path: Option<String>,
    pub initial_delay: Duration,
    pub period: Duration,
    pub timeout: Duration,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    host_network: bool,
    readiness_gates: Vec<IgnoredAny>,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    /// An init container that has a restart policy is a sidecar.
    restart_policy: Option<IgnoredAny>,
    readiness_probe: Option<Probe>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    http_get: Option<ProbeAction>,
    tcp_socket: Option<ProbeAction>,
    success_threshold: u32,
    initial_delay_seconds: u64,
    period_seconds: u64,
    timeout_seconds: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProbeAction {
    port: Port,
    path: Option<String>,
    scheme: Option<Scheme>,
    host: Option<IgnoredAny>,
    http_headers: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Port {
    Number(u16),
    Name(IgnoredAny),
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Scheme {
    Http,
    Https,
}

impl PodSpec {
    /// Returns the readiness probe if one plain request to the pod decides whether it is ready.
    fn into_probe(self) -> Option<ReadinessProbe> {
        let [container] = <[Container; 1]>::try_from(self.containers).ok()?;
        let has_sidecar = self.init_containers.iter().any(|init| init.restart_policy.is_some());
        let probe = container.readiness_probe?;
        let action = probe.http_get.or(probe.tcp_socket)?;
        let Port::Number(port) = action.port else { return None };
        let is_plain =
            action.scheme != Some(Scheme::Https) && action.host.is_none() && action.http_headers.is_none();
        (is_plain && !has_sidecar && self.readiness_gates.is_empty() && probe.success_threshold == 1).then(
            || ReadinessProbe {
                port,
                path: action.path,
                initial_delay: Duration::from_secs(probe.initial_delay_seconds),
                period: Duration::from_secs(probe.period_seconds),
                timeout: Duration::from_secs(probe.timeout_seconds),
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(spec: &Value, status: &Value) -> Pod {
        let metadata = json!({"labels": {FUNCTION_LABEL: "f"}, "annotations": {PORT_ANNOTATION: "8080"}});
        Pod::of(
            &serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap(),
        )
        .unwrap()
    }

    #[test]
    fn the_gateway_probes_only_a_pod_that_one_plain_request_decides() {
        let container = |action: Value| json!({"readinessProbe": {"httpGet": action, "successThreshold": 1}});
        let plain = container(json!({"port": 80, "path": "/ready", "scheme": "HTTP"}));
        let probe = |spec: Value| pod(&spec, &json!({})).probe.map(|probe| (probe.port, probe.path));
        assert_eq!(
            probe(json!({"containers": [plain], "initContainers": [{}]})),
            Some((80, Some("/ready".into())))
        );
        for spec in [
            json!({"containers": [plain, {}]}),
            json!({"containers": [plain], "initContainers": [{"restartPolicy": "Always"}]}),
            json!({"containers": [plain], "readinessGates": [{"conditionType": "a"}]}),
            json!({"containers": [container(json!({"port": "http"}))]}),
            json!({"containers": [container(json!({"port": 80, "scheme": "HTTPS"}))]}),
        ] {
            assert_eq!(probe(spec.clone()), None, "{spec}");
        }
    }

    #[test]
    fn a_crash_is_named_until_the_container_has_recovered() {
        let start: Timestamp = "2030-01-01T00:00:00Z".parse().unwrap();
        let crashed = |reason: &str, restarts: u32, state: Value, ready: &str| {
            let last = json!({"terminated": {"exitCode": 137, "reason": reason}});
            let container = json!({"name": "f", "restartCount": restarts, "state": state, "lastState": last});
            let init =
                json!({"name": "init", "state": {"terminated": {"exitCode": 0, "reason": "Completed"}}});
            let conditions = json!([{"type": "Ready", "status": ready}]);
            pod(
                &json!({}),
                &json!({"conditions": conditions, "initContainerStatuses": [init], "containerStatuses": [container]}),
            )
        };
        let waiting = crashed("OOMKilled", 1, json!({"waiting": {"reason": "CrashLoopBackOff"}}), "False");
        assert_eq!(waiting.failure(start), Some("the container `f` ended with OOMKilled"));
        assert!(waiting.is_backing_off());

        let running = |restarts| crashed("Error", restarts, json!({"running": {"startedAt": start}}), "True");
        assert_eq!(running(1).failure(start), None);
        assert_eq!(running(2).failure(start), Some("the container `f` ended with exit status 137"));
        assert_eq!(running(2).failure(start + RECOVERY), None);
    }
}
