//! The functions' pods, as endpoints.
//!
//! The kubelet takes seconds to say that a pod is ready. Until it does, the gateway runs the pod's readiness
//! probe itself, and eagerly, since a call may be waiting.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use funi_backend::{Endpoint, ReplicaId};
use funi_model::Id;
use funi_proxy::{Address, Body, Handler, Upstream};
use http::header::USER_AGENT;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::{Context, Signal};
use crate::mirror::{Mirror, Update};
use crate::views::{Check, Pod};

#[derive(Default)]
pub(crate) struct Pods {
    mirror: Mirror<Pod>,
    by_function: HashMap<String, BTreeMap<String, Replica>>,
    /// A pod's status may still show an address that another has been given, as after a node's restart.
    by_address: HashMap<IpAddr, Vec<String>>,
}

#[derive(Default)]
struct Replica {
    /// Outlives changes of the pod's status, and its connections with it.
    handler: Option<(SocketAddr, Arc<dyn Handler>)>,
    probe: Option<(Arc<AtomicBool>, AbortOnDropHandle<()>)>,
}

impl Pods {
    /// Gives the functions whose pods have changed.
    pub(super) fn update(&mut self, update: Update, namespace: &str, context: &Context) -> Vec<String> {
        let mut functions = Vec::new();
        for (name, old) in self.mirror.update(update) {
            let mut replica =
                old.as_ref().and_then(|old| self.remove(&old.function, &name)).unwrap_or_default();
            let own_address = |pod: &Pod| Some(pod.address.filter(|_| !pod.is_on_host_network)?.ip());
            if let Some(address) = old.as_ref().and_then(own_address)
                && let Some(mut others) = self.by_address.remove(&address)
            {
                others.retain(|other| *other != name);
                if !others.is_empty() {
                    self.by_address.insert(address, others);
                }
            }
            if let Some(address) = self.mirror.get(&name).and_then(own_address) {
                self.by_address.entry(address).or_default().push(name.clone());
            }
            if let Some(pod) = self.mirror.get(&name).filter(|pod| !pod.is_leaving) {
                replica.follow(pod, Id::new(&pod.function, namespace), context);
                self.by_function.entry(pod.function.clone()).or_default().insert(name, replica);
                functions.push(pod.function.clone());
            }
            functions.extend(old.map(|old| old.function));
        }
        functions.dedup();
        functions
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

/// Of the pods that claim one address. It has passed from those that are leaving to any that is not.
fn sole_function<'a>(pods: &[&'a Pod]) -> Option<&'a str> {
    let holder = pods.iter().copied().min_by_key(|pod| pod.is_leaving)?;
    let is_contested =
        pods.iter().any(|pod| pod.is_leaving == holder.is_leaving && pod.function != holder.function);
    (!is_contested).then_some(holder.function.as_str())
}

impl Replica {
    fn follow(&mut self, pod: &Pod, function: Id, context: &Context) {
        if self.handler.as_ref().map(|(address, _)| *address) != pod.address {
            let handler = |address| Arc::new(Upstream::new(Address::Tcp(address))) as Arc<dyn Handler>;
            *self = Self { handler: pod.address.map(|address| (address, handler(address))), probe: None };
        }
        let wanted = pod.address.zip(pod.check.clone()).filter(|_| !pod.is_ready && pod.trouble.is_none());
        let Some((address, check)) = wanted else { return self.probe = None };
        self.probe.get_or_insert_with(|| {
            let passes = Arc::new(AtomicBool::new(false));
            let (shared, signals) = (Arc::clone(&passes), context.signals.clone());
            let report = move |outcome| {
                shared.store(outcome, Ordering::Relaxed);
                // The receiver lives as long as the process.
                let _ = signals.send(Signal::Probed(function.clone()));
            };
            (passes, AbortOnDropHandle::new(tokio::spawn(check.run(address, report))))
        });
    }
}

impl Check {
    async fn run(self, mut address: SocketAddr, report: impl Fn(bool)) {
        address.set_port(self.port);
        let upstream = Upstream::new(Address::Tcp(address));
        if !self.initial_delay.is_zero() {
            sleep(self.initial_delay).await;
        }
        loop {
            funi_host::until(|| self.passes(address, &upstream)).await;
            report(true);
            loop {
                sleep(self.period.max(Duration::from_secs(1))).await;
                if !self.passes(address, &upstream).await {
                    break;
                }
            }
            report(false);
        }
    }

    async fn passes(&self, address: SocketAddr, upstream: &Upstream) -> bool {
        let attempt = async {
            let Some(path) = &self.path else { return TcpStream::connect(address).await.is_ok() };
            // Watchdogs keep calls with this agent out of their logs.
            let request =
                http::Request::get(path).header(USER_AGENT, "kube-probe/funi").body(Body::default());
            let Ok(request) = request else { return false };
            upstream.call(request).await.is_ok_and(|reply| (200..400).contains(&reply.status().as_u16()))
        };
        timeout(self.timeout, attempt).await.unwrap_or(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_two_functions_claim_is_neithers_until_one_leaves() {
        let pod = |function: &str, is_leaving| Pod {
            function: function.into(),
            address: None,
            is_leaving,
            is_on_host_network: false,
            is_ready: false,
            check: None,
            trouble: None,
        };
        let (stale, leaving, new) = (pod("old", false), pod("old", true), pod("new", false));
        assert_eq!(sole_function(&[&stale, &new]), None);
        assert_eq!(sole_function(&[&leaving, &new]), Some("new"));
        assert_eq!(sole_function(&[&leaving]), Some("old"));
    }
}
