//! What does run.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use funi_model::Id;
use funi_proxy::Handler;
use futures_util::stream::BoxStream;
use jiff::Timestamp;

use crate::Watch;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ReplicaId(pub Arc<str>);

impl fmt::Display for ReplicaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A replica that takes calls.
///
/// A call holds its endpoint until it ends. To drain a replica, a backend withdraws the endpoint and waits
/// until the last copy of `handler` is dropped, so no call can be on its way to a replica that has stopped.
#[derive(Clone)]
pub struct Endpoint {
    pub id: ReplicaId,
    pub handler: Arc<dyn Handler>,
}

#[derive(Clone, Default)]
pub struct ReplicaSet {
    /// How many replicas there should be. Zero is asleep.
    pub desired: u32,
    pub endpoints: Vec<Endpoint>,
    /// Why no replica can start. Calls do not wait for one while this is set.
    pub stalled: Option<Arc<str>>,
}

/// Summed over a function's replicas.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub millicores: f64,
    pub memory_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogLine {
    pub replica: ReplicaId,
    pub time: Timestamp,
    pub text: Arc<str>,
}

#[derive(Clone, Debug, Default)]
pub struct LogQuery {
    pub replica: Option<ReplicaId>,
    pub since: Option<Timestamp>,
    /// How many of the newest lines to begin with.
    pub tail: Option<usize>,
    pub follow: bool,
}

#[async_trait]
pub trait Replicas: Send + Sync {
    fn watch(&self) -> Watch<(Id, ReplicaSet)>;

    /// Brings a sleeping function to its minimum of replicas, and at least one. Does nothing to another.
    fn wake(&self, function: &Id);

    /// Sets the number of replicas. Any that have to go are taken from the start of `remove_first`.
    async fn scale(&self, function: &Id, count: u32, remove_first: Vec<ReplicaId>);

    async fn usage(&self, function: &Id) -> Option<Usage>;

    fn logs(&self, function: &Id, query: LogQuery) -> BoxStream<'static, LogLine>;
}
