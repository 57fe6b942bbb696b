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
    /// What keeps the function's newest version from running as it should.
    pub problem: Option<Problem>,
}

/// Why a function's replicas do not run as they should.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub impact: Impact,
    /// The first line may be shown to any caller. Further lines, such as a traceback, are for the status alone.
    pub cause: Arc<str>,
}

/// How much a [`Problem`] affects calls, in rising order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Impact {
    /// Calls are served, but by an older version or by replicas that keep crashing.
    Degraded,
    /// No version could be started. A call waits while the backend tries again.
    Retrying,
    /// No version can start. A call that finds no replica is refused at once.
    Refusing,
}

impl Problem {
    pub fn new(impact: Impact, cause: impl Into<Arc<str>>) -> Self {
        Self { impact, cause: cause.into() }
    }

    /// The part of the cause that a caller of the function may see.
    pub fn summary(&self) -> &str {
        self.cause.lines().next().unwrap_or_default().trim_end_matches(':')
    }
}

impl ReplicaSet {
    /// A set without replicas, whose calls are refused for this reason.
    pub fn refusing(cause: &str) -> Self {
        Self { problem: Some(Problem::new(Impact::Refusing, cause)), ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cores {
    pub total: f64,
    /// How many cores' worth of time went unused just now.
    pub idle: f64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UsageError {
    /// The function sleeps or is starting, or its replicas are too young to have been measured.
    #[error("no replica has been measured yet")]
    NotMeasured,
    #[error("{0}")]
    Unavailable(String),
}

/// The CPU time and memory that a function's replicas use together.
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

    /// Reports that a replica did not begin its reply before the deadline, so its code may still be running. The
    /// backend replaces the replica if nothing else can stop that code.
    fn report_overrun(&self, _function: &Id, _replica: &ReplicaId) {}

    async fn usage(&self, function: &Id) -> Result<Usage, UsageError>;

    /// The cores that replicas share. A backend that spreads replicas over many machines has no such limit.
    async fn cores(&self) -> Option<Cores> {
        None
    }

    fn logs(&self, function: &Id, query: LogQuery) -> BoxStream<'static, LogLine>;
}
