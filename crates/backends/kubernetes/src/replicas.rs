//! A function's replicas are the pods of its Deployment.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use funi_backend::{LogLine, LogQuery, ReplicaId, ReplicaSet, Replicas, Usage, UsageError, Watch};
use funi_model::{Id, Quantity};
use futures_util::future::join_all;
use futures_util::stream::BoxStream;
use kube::api::{DynamicObject, ListParams, Patch};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::api::{self, ApiError};
use crate::cluster::Signal;
use crate::kind::Kind;
use crate::manifest::FUNCTION_LABEL;
use crate::manifest::pod::items;
use crate::mirror::Update;
use crate::{Cluster, logs};

/// Kubernetes removes the pods with the lowest first.
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const WAKE_PAUSE: Duration = Duration::from_millis(100);

#[async_trait]
impl Replicas for Cluster {
    fn watch(&self) -> Watch<(Id, ReplicaSet)> {
        let mut state = self.state.lock();
        let present: Vec<_> =
            state.ids().map(|(namespace, id)| (namespace.replica_set(&id.name), id)).collect();
        state.replicas.add(present.into_iter().map(|(set, id)| (id, set)))
    }

    fn wake(&self, function: &Id) {
        // The receiver lives as long as the process.
        let _ = self.context.signals.send(Signal::Wake(function.clone()));
    }

    async fn scale(&self, function: &Id, count: u32, remove_first: Vec<ReplicaId>) {
        let present = self.read(function, |namespace| Some(namespace.deployment(&function.name)?.replicas));
        let surplus = if count == 0 { 0 } else { present.unwrap_or(0).saturating_sub(count) };
        let (pods, params) = (Kind::Pod.api(&self.client, &function.namespace), api::patch_params());
        let cheap = Patch::Merge(json!({"metadata": {"annotations": {DELETION_COST: "-1"}}}));
        // If this fails a busier pod may go, which is drained all the same.
        join_all(
            remove_first
                .iter()
                .take(surplus as usize)
                .map(|pod| api::call(pods.patch(&pod.0, &params, &cheap))),
        )
        .await;
        if let Err(error) = self.set_replicas(function, None, count).await {
            tracing::warn!(%function, "cannot scale: {error}");
        }
    }

    async fn usage(&self, function: &Id) -> Result<Usage, UsageError> {
        let selector = ListParams::default().labels(&format!("{FUNCTION_LABEL}={}", function.name));
        let pods = api::call(Kind::PodMetrics.api(&self.client, &function.namespace).list(&selector)).await;
        let pods = pods
            .map_err(|error| UsageError::Unavailable(format!("the metrics API does not answer: {error}")))?;
        sum_usage(&pods.items).ok_or(UsageError::NotMeasured)
    }

    fn logs(&self, function: &Id, query: LogQuery) -> BoxStream<'static, LogLine> {
        logs::read(self.this.clone(), function.clone(), query)
    }
}

impl Cluster {
    /// Any gateway may wake a function. It keeps trying for as long as the call waits.
    pub(crate) fn begin_wake(self: &Arc<Self>, id: Id) {
        if self.state.lock().waking.insert(id.clone(), Instant::now()).is_some() {
            return;
        }
        let cluster = Arc::clone(self);
        tokio::spawn(async move {
            while let Some(count) = cluster.wanted_awake(&id) {
                if cluster.set_replicas(&id, Some(0), count).await.is_err() {
                    sleep(WAKE_PAUSE).await;
                }
            }
        });
    }

    /// Ends the wake if it gives `None`, under the same lock, so that no later one is missed.
    fn wanted_awake(&self, id: &Id) -> Option<u32> {
        let mut state = self.state.lock();
        let count = state.namespaces.get(&id.namespace).and_then(|namespace| {
            let workload = &namespace.plans.get(&id.name)?.serving.as_ref()?.function.workload;
            let is_asleep = namespace.deployment(&id.name).is_none_or(|deployment| deployment.replicas == 0);
            let last_call = state.waking.get(id)?;
            (is_asleep && last_call.elapsed() < workload.timeouts.wake).then_some(workload.scaling.min.max(1))
        });
        if count.is_none() {
            state.waking.remove(id);
        }
        count
    }

    async fn set_replicas(&self, id: &Id, from: Option<u32>, count: u32) -> Result<(), ApiError> {
        let owner = self.read(id, |namespace| namespace.deployment(&id.name)?.owner.clone());
        let owner = owner.ok_or_else(|| ApiError::new("it has no Deployment"))?;
        let mut operations =
            vec![json!({"op": "test", "path": "/metadata/ownerReferences/0/uid", "value": owner})];
        operations.extend(from.map(|from| json!({"op": "test", "path": "/spec/replicas", "value": from})));
        operations.push(json!({"op": "replace", "path": "/spec/replicas", "value": count}));
        let (api, patch) =
            (Kind::Deployment.api(&self.client, &id.namespace), api::json_patch(operations.into())?);
        let written = api::call(api.patch(&id.name, &api::patch_params(), &patch)).await?;
        self.observe(&id.namespace, Kind::Deployment, Update::Written(written));
        Ok(())
    }
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
fn sum_usage(pods: &[DynamicObject]) -> Option<Usage> {
    let total = |resource: &str| -> f64 {
        let containers = pods.iter().flat_map(|pod| items(&pod.data["containers"]));
        let used = containers
            .filter_map(|container| container["usage"][resource].as_str()?.parse::<Quantity>().ok());
        used.map(|quantity| quantity.value).sum()
    };
    (!pods.is_empty())
        .then(|| Usage { millicores: total("cpu") * 1000.0, memory_bytes: total("memory") as u64 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_is_summed_over_containers_in_the_units_of_the_metrics_api() {
        let used = |cpu, memory| json!({"usage": {"cpu": cpu, "memory": memory}});
        let pod = DynamicObject::new("a", &Kind::PodMetrics.resource())
            .data(json!({"containers": [used("250000000n", "1024Ki"), used("5m", "1Mi")]}));
        let usage = sum_usage(&[pod]).unwrap();
        assert_eq!((format!("{:.3}", usage.millicores).as_str(), usage.memory_bytes), ("255.000", 2 << 20));
        assert_eq!(sum_usage(&[]), None);
    }
}
