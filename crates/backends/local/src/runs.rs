//! Runs a workload to completion, with its retries and its timeout.

mod keeper;

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use funi_backend::{Function, Origin, ReplicaId};
use funi_host::Lines;
use funi_model::Workload;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use crate::launch::{Failure, Launch, RunOptions};
use crate::logs::Log;
use crate::replicas::Shared;
use crate::revision::Revision;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// What `timeout(1)` exits with.
const TIMED_OUT: u8 = 124;

#[derive(Clone)]
pub struct Runner(pub(crate) Arc<Shared>);

impl Runner {
    /// The timeout covers all tries, as a Job's does.
    pub async fn run(&self, workload: Workload, options: &RunOptions) -> Result<(), Failure> {
        let Shared { machine, store, tasks, .. } = &*self.0;
        let (retries, limit) = workload.run.as_ref().map_or((0, None), |run| (run.retries, run.timeout));
        let function = Function { workload, origin: Origin::Api, created: Timestamp::now(), generation: 0 };
        let revision =
            Revision::read(Arc::new(function), store.as_ref()).await.map_err(Failure::unstarted)?;
        let launch = Launch { machine, tasks, revision: &revision, log: self.lines(&revision, options) };
        let tries = async {
            let mut pause = FIRST_PAUSE;
            for _ in 0..retries {
                let Err(failure) = launch.once(options).await else { return Ok(()) };
                (launch.log.sink)(
                    funi_host::Stream::Stderr,
                    &format!("{failure}; trying again in {pause:?}"),
                );
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            launch.once(options).await
        };
        let limit = limit.unwrap_or(Duration::MAX);
        let late = |_| Failure {
            status: Some(TIMED_OUT),
            cause: format!("it took longer than its timeout of {limit:?}"),
        };
        timeout(limit, Box::pin(tries)).await.map_err(late)?
    }

    fn lines(&self, revision: &Revision, options: &RunOptions) -> Lines {
        let log =
            (!options.is_attached).then(|| Arc::<Log>::default().sink(ReplicaId("run".into()), revision));
        let unfinished = self.0.tasks.token();
        Lines::new(move |stream, line| {
            // This program does not end before the last line is written.
            let _ = &unfinished;
            match &log {
                Some(log) => (log.sink)(stream, line),
                None => drop(writeln!(std::io::stderr(), "{line}")),
            }
        })
    }
}
