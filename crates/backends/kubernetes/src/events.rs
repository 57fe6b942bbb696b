//! What events need of the cluster: who is sending, and a place to show faults.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use funi_backend::Function;
use funi_model::Id;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::Cluster;
use crate::cluster::State;

/// A pod may send before the kubelet has reported its address.
const ADDRESS_LAG: Duration = Duration::from_secs(5);

impl Cluster {
    /// The function whose pod has this address. None does while two pods claim it.
    pub async fn function_at(&self, address: IpAddr) -> Option<Arc<Function>> {
        let find = |state: &State| {
            let mut found = state.namespaces.values().filter_map(|namespace| {
                namespace.plans.get(namespace.pods.function_at(address.to_canonical())?)?.serving.as_ref()
            });
            found.next().filter(|_| found.next().is_none()).map(|version| Arc::clone(&version.function))
        };
        timeout(ADDRESS_LAG, self.until(|state| find(state).is_some())).await.ok()?;
        find(&self.state.lock())
    }

    pub fn serves(&self, id: &Id) -> bool {
        self.read(id, |namespace| namespace.plans.get(&id.name).map(drop)).is_some()
    }

    /// Keeps each function's faults, which are given by their source, in its status.
    pub(crate) async fn show_faults(
        self: Arc<Self>,
        mut faults: watch::Receiver<BTreeMap<Id, BTreeMap<String, String>>>,
    ) {
        while faults.changed().await.is_ok() {
            let first = |(id, own): (&Id, &BTreeMap<String, String>)| {
                own.first_key_value().map(|(source, fault)| (id.clone(), format!("{source}: {fault}")))
            };
            let new: BTreeMap<_, _> = faults.borrow_and_update().iter().filter_map(first).collect();
            let old = std::mem::replace(&mut self.state.lock().event_faults, new.clone());
            for id in old.keys().chain(new.keys()).filter(|id| old.get(id) != new.get(id)) {
                // The reconciler lives as long as the process.
                let _ = self.dirty.send(id.clone());
            }
        }
    }
}
