//! The traits that a backend implements. Everything above them is written once, for one machine and for
//! a cluster alike.

mod peers;
mod queue;
mod replicas;
mod store;
mod watchers;

use std::sync::Arc;

pub use peers::{Activity, Load, Peers};
pub use queue::{Backlog, DeadLetter, Lease, Queue, QueueError, QueuedCall, Receipt, StoredRequest, Verdict};
pub use replicas::{
    Cores, Endpoint, Impact, LogLine, LogQuery, Problem, ReplicaId, ReplicaSet, Replicas, Usage, UsageError,
};
pub use store::{Change, Faults, Function, Namespace, Origin, Store, StoreError, Write};
pub use watchers::Watchers;

/// The four parts of one backend.
#[derive(Clone)]
pub struct Backend {
    /// What `/system/info` calls it.
    pub name: &'static str,
    pub store: Arc<dyn Store>,
    pub replicas: Arc<dyn Replicas>,
    pub queue: Arc<dyn Queue>,
    pub peers: Arc<dyn Peers>,
}

/// Gives the present state first, then every change to it, in order.
pub type Watch<T> = tokio::sync::mpsc::UnboundedReceiver<T>;
