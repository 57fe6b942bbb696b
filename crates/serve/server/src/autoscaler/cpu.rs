//! Reads one function's CPU usage in the background, so that the autoscaler never waits for it.

use std::sync::Arc;
use std::time::Duration;

use funi_backend::{Cores, Replicas, Usage, UsageError};
use funi_model::Id;
use futures_util::FutureExt;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

/// A read that takes this long counts as a failure in the function's status.
const SLOW: Duration = Duration::from_secs(5);
/// Kubernetes's metrics server takes up to a minute to report a new pod.
const FIRST_MEASUREMENT: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    /// The CPU usage of all the function's replicas, if the backend can tell.
    pub(super) millicores: Option<f64>,
    pub(super) cores: Option<Cores>,
}

type Answer = (Result<Usage, UsageError>, Option<Cores>);

#[derive(Default)]
pub(super) struct CpuMeter {
    /// The read that is under way, and when it began.
    pending: Option<(AbortOnDropHandle<Answer>, Instant)>,
    /// The error of the last read, and since when reads have failed.
    failure: Option<(UsageError, Instant)>,
}

impl CpuMeter {
    /// Returns the read that has finished since the last call, if one has, and begins the next.
    pub(super) fn poll(&mut self, replicas: &Arc<dyn Replicas>, function: &Id) -> Option<Reading> {
        let finished = self.pending.take_if(|(read, _)| read.is_finished());
        self.pending.get_or_insert_with(|| {
            let (replicas, function) = (Arc::clone(replicas), function.clone());
            let read = tokio::spawn(async move { (replicas.usage(&function).await, replicas.cores().await) });
            (AbortOnDropHandle::new(read), Instant::now())
        });
        let (usage, cores) = tokio::task::unconstrained(finished?.0).now_or_never()?.ok()?;
        let since = self.failure.take().map_or_else(Instant::now, |(_, since)| since);
        self.failure = usage.clone().err().map(|error| (error, since));
        Some(Reading { millicores: usage.ok().map(|usage| usage.millicores), cores })
    }

    /// Why a function that scales on its CPU usage is left as it is.
    pub(super) fn problem(&self, has_replicas: bool) -> Option<String> {
        let cause = match &self.failure {
            Some((UsageError::Unavailable(cause), _)) => cause.clone(),
            _ if self.pending.as_ref().is_some_and(|(_, began)| began.elapsed() >= SLOW) => {
                "the metrics do not arrive".into()
            }
            Some((error, since)) if has_replicas && since.elapsed() >= FIRST_MEASUREMENT => error.to_string(),
            _ => return None,
        };
        Some(format!("its number of replicas is left as it is, because its CPU usage is unknown: {cause}"))
    }
}
