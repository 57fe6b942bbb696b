//! The pods of a namespace's functions, as endpoints that take calls.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use funi_backend::{Endpoint, ReplicaId};
use funi_model::Id;
use funi_proxy::{Address, Handler, Upstream};
use jiff::Timestamp;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::probe;
use crate::context::{Signal, Signals};
use crate::mirror::{Mirror, Update};
use crate::views::Pod;

#[derive(Default)]
pub(crate) struct Pods {
    mirror: Mirror<Pod>,
    /// The pods that are not terminating, by the name of their function and their own.
    by_function: HashMap<String, BTreeMap<String, Replica>>,
    /// An address may have several pods. After a node's restart, a pod's status may still show one that another has now.
    by_address: HashMap<IpAddr, Vec<String>>,
}

#[derive(Default)]
struct Replica {
    /// The handler is kept while the address stays the same, so that its connections are reused.
    handler: Option<(SocketAddr, Arc<dyn Handler>)>,
    /// Whether the gateway's own probe passes, and the task that runs it.
    probe: Option<(Arc<AtomicBool>, AbortOnDropHandle<()>)>,
    /// Refreshes the function when the pod's last crash stops counting, which no watch shows.
    recovery_timer: Option<AbortOnDropHandle<()>>,
}

impl Pods {
    /// Returns the names of the functions whose pods have changed.
    pub(super) fn update(&mut self, update: &Update, namespace: &str, signals: &Signals) -> Vec<String> {
        let mut functions = Vec::new();
        for (name, old) in self.mirror.update(update) {
            let mut replica =
                old.as_ref().and_then(|old| self.remove(&old.function, &name)).unwrap_or_default();
            self.index_address(&name, old.as_ref());
            if let Some(pod) = self.mirror.get(&name).filter(|pod| !pod.is_terminating) {
                replica.follow(pod, Id::new(&pod.function, namespace), signals);
                self.by_function.entry(pod.function.clone()).or_default().insert(name, replica);
                functions.push(pod.function.clone());
            }
            functions.extend(old.map(|old| old.function));
        }
        functions.dedup();
        functions
    }

    fn index_address(&mut self, name: &str, old: Option<&Pod>) {
        let own_address = |pod: &Pod| Some(pod.address.filter(|_| !pod.is_on_host_network)?.ip());
        if let Some(address) = old.and_then(own_address)
            && let Some(mut others) = self.by_address.remove(&address)
        {
            others.retain(|other| other != name);
            if !others.is_empty() {
                self.by_address.insert(address, others);
            }
        }
        if let Some(address) = self.mirror.get(name).and_then(own_address) {
            self.by_address.entry(address).or_default().push(name.to_owned());
        }
    }

    fn remove(&mut self, function: &str, pod: &str) -> Option<Replica> {
        let replicas = self.by_function.get_mut(function)?;
        let replica = replicas.remove(pod);
        if replicas.is_empty() {
            self.by_function.remove(function);
        }
        replica
    }

    pub(crate) fn function_at(&self, address: IpAddr) -> Option<&str> {
        let pods: Vec<_> =
            self.by_address.get(&address)?.iter().filter_map(|name| self.mirror.get(name)).collect();
        sole_function(&pods)
    }

    /// Returns the function's pods that are not terminating, with their names.
    pub(crate) fn of(&self, function: &str) -> impl Iterator<Item = (&String, &Pod)> {
        let names = self.by_function.get(function).into_iter().flat_map(BTreeMap::keys);
        names.filter_map(|name| Some((name, self.mirror.get(name)?)))
    }

    pub(super) fn endpoints(&self, function: &str) -> Vec<Endpoint> {
        let endpoint = |(name, replica): (&String, &Replica)| {
            let passes = replica.probe.as_ref().is_some_and(|(passes, _)| passes.load(Ordering::Relaxed));
            let (_, handler) = replica.handler.as_ref()?;
            (passes || self.mirror.get(name)?.is_ready)
                .then(|| Endpoint { id: ReplicaId(name.as_str().into()), handler: Arc::clone(handler) })
        };
        self.by_function.get(function).into_iter().flatten().filter_map(endpoint).collect()
    }
}

/// Returns the function that holds an address which all of `pods` show, or `None` if that is unclear. A terminating
/// pod has lost its address to any pod that is not terminating.
fn sole_function<'a>(pods: &[&'a Pod]) -> Option<&'a str> {
    let holder = pods.iter().copied().min_by_key(|pod| pod.is_terminating)?;
    let is_contested =
        pods.iter().any(|pod| pod.is_terminating == holder.is_terminating && pod.function != holder.function);
    (!is_contested).then_some(holder.function.as_str())
}

impl Replica {
    fn follow(&mut self, pod: &Pod, function: Id, signals: &Signals) {
        if self.handler.as_ref().map(|(address, _)| *address) != pod.address {
            let handler = |address| Arc::new(Upstream::new(Address::Tcp(address))) as Arc<dyn Handler>;
            *self =
                Self { handler: pod.address.map(|address| (address, handler(address))), ..Self::default() };
        }
        let signals = signals.clone();
        let refresh = move || signals.send(Signal::Refresh(function.clone()));

        let until_recovery =
            pod.recovers_at().and_then(|time| Duration::try_from(time.duration_since(Timestamp::now())).ok());
        self.recovery_timer = until_recovery.map(|wait| {
            let refresh = refresh.clone();
            AbortOnDropHandle::new(tokio::spawn(async move {
                sleep(wait).await;
                refresh();
            }))
        });

        let wanted = pod.address.zip(pod.probe.clone()).filter(|_| !pod.is_ready && !pod.is_down());
        let Some((address, readiness)) = wanted else { return self.probe = None };
        self.probe.get_or_insert_with(|| {
            let passes = Arc::new(AtomicBool::new(false));
            let shared = Arc::clone(&passes);
            let report = move |outcome| {
                shared.store(outcome, Ordering::Relaxed);
                refresh();
            };
            (passes, AbortOnDropHandle::new(tokio::spawn(probe::run(readiness, address, report))))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_two_functions_show_belongs_to_neither_until_one_terminates() {
        let pod = |function: &str, is_terminating| Pod {
            function: function.into(),
            is_terminating,
            ..Pod::default()
        };
        let (stale, terminating, new) = (pod("old", false), pod("old", true), pod("new", false));
        assert_eq!(sole_function(&[&stale, &new]), None);
        assert_eq!(sole_function(&[&terminating, &new]), Some("new"));
        assert_eq!(sole_function(&[&terminating]), Some("old"));
    }
}
