//! The life of one replica: start, serve, drain, stop.

use std::sync::Arc;
use std::time::Duration;

use funi_backend::ReplicaId;
use funi_host::{Child, Lines, describe_exit};
use funi_proxy::{Handler, Outcome, Request};
use futures_util::future::BoxFuture;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use crate::launch::{Launch, Running};
use crate::probe::Check;
use crate::replicas::Shared;
use crate::revision::Revision;
use crate::supervisor::Message;

/// The least time that a replica gets to start in, however soon its callers give up.
const START_TIME: Duration = Duration::from_mins(1);
/// Between SIGTERM and SIGKILL. The replica has no calls by then.
const STOP_TIME: Duration = Duration::from_secs(3);

pub(crate) enum Report {
    /// With the process whose tree is its usage.
    Started(Arc<dyn Handler>, Option<i32>),
    /// Whether it passes its readiness check.
    Ready(bool),
    Ended(String),
}

pub(crate) struct Replica {
    pub(crate) id: ReplicaId,
    pub(crate) revision: Arc<Revision>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) log: Lines,
    pub(crate) supervisor: UnboundedSender<Message>,
}

impl Replica {
    /// Runs until the replica fails or is `dismissed`. That message is how long its calls may go on.
    pub(crate) async fn run(self, mut dismissed: oneshot::Receiver<Duration>) {
        let (mut running, started) = tokio::select! {
            _ = &mut dismissed => return,
            outcome = self.start() => match outcome {
                Ok(running) => running,
                Err(cause) => return self.report(Report::Ended(cause)),
            },
        };
        let (in_use, unused) = oneshot::channel();
        self.report(Report::Started(
            Arc::new(Leased { handler: Arc::clone(&running.handler), _in_use: in_use }),
            running.process,
        ));
        tokio::select! {
            cause = self.serve(&mut running, started) => self.report(Report::Ended(cause)),
            drain = &mut dismissed => if timeout(drain.unwrap_or_default(), unused).await.is_err() {
                tracing::warn!(function = %self.revision.workload().id, "stopping replica {} with calls still open", self.id);
            },
        }
        if let Some(child) = running.child.take() {
            child.stop(STOP_TIME).await;
        }
    }

    /// Also returns when its program began.
    async fn start(&self) -> Result<(Running, Instant), String> {
        let workload = self.revision.workload();
        let limit =
            workload.timeouts.wake.max(START_TIME) + workload.readiness.initial_delay.unwrap_or_default();
        let Shared { machine, tasks, .. } = &*self.shared;
        let launch = Launch { machine, tasks, revision: &self.revision, log: self.log.clone() };
        launch.fetch().await?;
        let started = Instant::now();
        let start = async {
            let mut running = launch.start().await?;
            if let Some(child) = &mut running.child {
                let (readiness, _) = self.checks(running.handler.as_ref(), running.health_path, started);
                tokio::select! {
                    cause = ended(Some(child)) => return Err(cause),
                    () = readiness.until_passing() => {}
                }
            }
            Ok((running, started))
        };
        timeout(limit, start).await.unwrap_or_else(|_| Err(format!("it was not ready within {limit:?}")))
    }

    /// Returns why the replica can serve no more.
    async fn serve(&self, running: &mut Running, started: Instant) -> String {
        if running.child.is_none() {
            return ended(None).await;
        }
        let (readiness, liveness) = self.checks(running.handler.as_ref(), running.health_path, started);
        let follow_readiness = async {
            loop {
                readiness.until_failing().await;
                self.report(Report::Ready(false));
                readiness.until_passing().await;
                self.report(Report::Ready(true));
            }
        };
        tokio::select! {
            cause = ended(running.child.as_mut()) => cause,
            () = liveness.until_failing() => format!("it failed its health check at {}", liveness.path.unwrap_or_default()),
            never = follow_readiness => never,
        }
    }

    /// Readiness, then liveness.
    fn checks<'a>(
        &'a self,
        handler: &'a dyn Handler,
        default_path: Option<&'a str>,
        started: Instant,
    ) -> (Check<'a>, Check<'a>) {
        let workload = self.revision.workload();
        let health_path = workload.liveness.path.as_deref().or(default_path);
        let ready_path = workload.readiness.path.as_deref().or(health_path);
        (
            Check { handler, probe: &workload.readiness, path: ready_path, started },
            Check { handler, probe: &workload.liveness, path: health_path, started },
        )
    }

    fn report(&self, report: Report) {
        // A supervisor that is gone has dismissed its replicas.
        let _ = self.supervisor.send(Message::Report(self.id.clone(), report));
    }
}

async fn ended(child: Option<&mut Child>) -> String {
    match child {
        Some(child) => format!("it ended with {}", describe_exit(&child.wait().await)),
        None => std::future::pending().await,
    }
}

/// The handler that gateways get. Its end tells the replica that no call is left and none can come.
struct Leased {
    handler: Arc<dyn Handler>,
    _in_use: oneshot::Sender<()>,
}

impl Handler for Leased {
    fn call(&self, request: Request) -> BoxFuture<'_, Outcome> {
        self.handler.call(request)
    }
}
