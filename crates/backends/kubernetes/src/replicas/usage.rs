//! The CPU and memory that a function's pods use, from the metrics API.

use funi_backend::{Usage, UsageError};
use funi_model::{Id, Quantity};
use kube::api::{DynamicObject, ListParams};
use serde::Deserialize;

use crate::api;
use crate::cluster::Cluster;
use crate::kind::Kind;
use crate::labels::FUNCTION_LABEL;

#[derive(Deserialize)]
struct PodMetrics {
    containers: Vec<ContainerMetrics>,
}

#[derive(Deserialize)]
struct ContainerMetrics {
    usage: ContainerUsage,
}

#[derive(Deserialize)]
struct ContainerUsage {
    cpu: String,
    memory: String,
}

pub(super) async fn read(cluster: &Cluster, function: &Id) -> Result<Usage, UsageError> {
    if cluster
        .read(function, |namespace| Some(namespace.replica_set(&function.name).endpoints.len()))
        .unwrap_or(0)
        == 0
    {
        return Err(UsageError::NotMeasured);
    }
    let selector = ListParams::default().labels(&format!("{FUNCTION_LABEL}={}", function.name));
    let pods = api::call(cluster.api(Kind::PodMetrics, &function.namespace).list(&selector)).await.map_err(
        |error| {
            UsageError::Unavailable(match error.code {
                Some(404) => "the cluster has no metrics API; install metrics-server".into(),
                _ => format!("the metrics API cannot be read: {error}"),
            })
        },
    )?;
    sum(&pods.items)
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
fn sum(pods: &[DynamicObject]) -> Result<Usage, UsageError> {
    fn unreadable(error: impl std::fmt::Display) -> UsageError {
        UsageError::Unavailable(format!("the reply of the metrics API cannot be read: {error}"))
    }
    let (mut cores, mut bytes) = (0.0, 0.0);
    for pod in pods {
        for ContainerMetrics { usage } in PodMetrics::deserialize(&pod.data).map_err(unreadable)?.containers {
            cores += usage.cpu.parse::<Quantity>().map_err(unreadable)?.value;
            bytes += usage.memory.parse::<Quantity>().map_err(unreadable)?.value;
        }
    }
    if pods.is_empty() {
        Err(UsageError::NotMeasured)
    } else {
        Ok(Usage { millicores: cores * 1000.0, memory_bytes: bytes as u64 })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn usage_is_summed_over_containers_in_the_units_of_the_metrics_api() {
        let used = |cpu, memory| json!({"usage": {"cpu": cpu, "memory": memory}});
        let containers = [used("250000000n", "1024Ki"), used("5m", "1Mi"), used("0", "0")];
        let usage = sum(&[
            DynamicObject::new("a", &Kind::PodMetrics.resource()).data(json!({"containers": containers}))
        ])
        .unwrap();
        assert_eq!((format!("{:.3}", usage.millicores).as_str(), usage.memory_bytes), ("255.000", 2 << 20));
        assert_eq!(sum(&[]), Err(UsageError::NotMeasured));
    }
}
