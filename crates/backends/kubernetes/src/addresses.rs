//! Tells which function a connection comes from, so that a pod reaches only its own function's outputs.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use funi_backend::Function;
use tokio::time::timeout;

use crate::cluster::Cluster;
use crate::state::State;

/// A pod may send before the kubelet has reported its address, so an unknown address is waited for this long.
const ADDRESS_LAG: Duration = Duration::from_secs(5);

impl Cluster {
    /// Returns the function whose pod has this address, or `None` if no pod shows it or pods of two functions do.
    pub async fn function_at(&self, address: IpAddr) -> Option<Arc<Function>> {
        let find = |state: &State| {
            let mut found = (state.namespaces.values()).filter_map(|namespace| {
                namespace.function(namespace.pods.function_at(address.to_canonical())?)
            });
            found.next().filter(|_| found.next().is_none()).cloned()
        };
        timeout(ADDRESS_LAG, self.until(|state| find(state).is_some())).await.ok()?;
        find(&self.state.lock())
    }
}
