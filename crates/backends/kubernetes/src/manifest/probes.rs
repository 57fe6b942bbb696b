//! A function's probes. Its annotations set them, and the installation's defaults fill in the rest.

use std::time::Duration;

use funi_model::{Probe, Workload};
use serde_json::{Value, json};

use super::pod::set_default;
use crate::kind::Kind;
use crate::settings::{ProbeDefaults, Settings};

/// Adds each probe that `serving.template` does not give.
pub(super) fn add(container: &mut Value, workload: &Workload, kind: Kind, settings: &Settings) {
    let probe = |given: &Probe, defaults: &ProbeDefaults| {
        let default_path = (kind == Kind::OpenFaasFunction).then_some(&defaults.path);
        let mut probe = match given.path.as_ref().or(default_path) {
            Some(path) => json!({"httpGet": {"path": path, "port": workload.port}}),
            None => json!({"tcpSocket": {"port": workload.port}}),
        };
        probe["initialDelaySeconds"] =
            json!(given.initial_delay.map_or(defaults.initial_delay_seconds, seconds));
        probe["periodSeconds"] = json!(given.period.map_or(defaults.period_seconds, seconds));
        probe["timeoutSeconds"] = json!(given.timeout.map_or(defaults.timeout_seconds, seconds));
        probe["failureThreshold"] = json!(given.failure_threshold.unwrap_or(defaults.failure_threshold));
        probe
    };
    let mut readiness = probe(&workload.readiness, &settings.readiness_probe);
    readiness["successThreshold"] =
        json!(workload.readiness.success_threshold.unwrap_or(settings.readiness_probe.success_threshold));
    set_default(container, &["readinessProbe"], readiness);

    if container.get("livenessProbe").is_some() {
        return;
    }
    let liveness = probe(&workload.liveness, &settings.liveness_probe);
    if workload.liveness.initial_delay.is_none() {
        // A replica is not killed for starting slowly while a call may still be waiting for it.
        let longest_start =
            workload.timeouts.wake.saturating_add(workload.readiness.initial_delay.unwrap_or_default());
        let mut startup = liveness.clone();
        startup["periodSeconds"] = json!(1);
        startup["failureThreshold"] = json!(seconds(longest_start).max(60));
        set_default(container, &["startupProbe"], startup);
    }
    container["livenessProbe"] = liveness;
}

/// Rounds up to whole seconds, and limits the result to the 32 bits of Kubernetes's fields.
pub(super) fn seconds(duration: Duration) -> u64 {
    (duration.as_secs().saturating_add(u64::from(duration.subsec_nanos() > 0)))
        .min(i32::MAX.unsigned_abs().into())
}
