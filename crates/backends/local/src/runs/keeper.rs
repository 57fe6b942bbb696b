//! A package's `FunctionRun`s: each runs once for each distinct spec, or on its schedule, and never beside itself.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use funi_model::{Id, Schedule, Workload};
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::Runner;
use crate::launch::{Failure, RunOptions};

type Declared = watch::Receiver<BTreeMap<Id, Workload>>;

impl Runner {
    /// Follows `declared` until it is dropped, which ends what runs. `records` is the folder of outcomes.
    pub async fn keep(self, mut declared: Declared, records: PathBuf) {
        let mut keepers = HashMap::new();
        loop {
            let ids: Vec<Id> = declared.borrow_and_update().keys().cloned().collect();
            keepers.retain(|id, _| ids.binary_search(id).is_ok());
            for id in ids {
                keepers.entry(id.clone()).or_insert_with(|| {
                    AbortOnDropHandle::new(tokio::spawn(self.clone().keep_one(
                        id,
                        declared.clone(),
                        records.clone(),
                    )))
                });
            }
            if declared.changed().await.is_err() {
                return;
            }
        }
    }

    async fn keep_one(self, id: Id, mut declared: Declared, records: PathBuf) {
        let (origin, mut seen) = (Timestamp::now(), None);
        loop {
            let workload = declared.borrow_and_update().get(&id).cloned();
            if let Some((workload, run)) =
                workload.and_then(|workload| workload.run.clone().map(|run| (workload, run)))
            {
                if let Some(schedule) = run.schedule {
                    tokio::select! {
                        () = until_due(&schedule, origin) => tell(&id, &self.begin(workload).await),
                        Ok(()) = declared.changed() => {}
                    }
                    continue;
                }
                let record = records.join(format!("{}.{}.{}.json", id.name, id.namespace, run.digest));
                if seen.as_ref() != Some(&record) && self.run_unless_recorded(workload, &record).await {
                    seen = Some(record);
                }
            }
            if declared.changed().await.is_err() {
                return;
            }
        }
    }

    /// Returns false if it could not be started, which the next edit may mend.
    async fn run_unless_recorded(&self, workload: Workload, record: &Path) -> bool {
        let function = workload.id.clone();
        if record.exists() {
            tracing::info!(%function, "this run has ended before; its outcome is in {}", record.display());
            return true;
        }
        let template =
            workload.template.as_ref().map(|used| json!({"name": used.name, "digest": used.digest}));
        let outcome = self.begin(workload).await;
        let ending = match &outcome {
            Ok(()) => Some((0, None)),
            Err(Failure { status, cause }) => status.map(|status| (status, Some(cause))),
        };
        if let Some((status, cause)) = ending {
            let kept = json!({"version": 1, "ended": Timestamp::now(), "status": status, "cause": cause, "template": template});
            if let Err(error) = funi_host::files::write_whole(record, kept.to_string(), 0o600) {
                tracing::warn!(%function, "its outcome cannot be kept, so it runs again at the next start: {error}");
            }
        }
        // Only now, so that a run which is said to have ended does not run again.
        tell(&function, &outcome);
        ending.is_some()
    }

    async fn begin(&self, workload: Workload) -> Result<(), Failure> {
        tracing::info!(function = %workload.id, "the run begins");
        self.run(workload, &RunOptions::default()).await
    }
}

fn tell(function: &Id, outcome: &Result<(), Failure>) {
    match outcome {
        Ok(()) => tracing::info!(%function, "the run succeeded"),
        Err(failure) => tracing::error!(%function, "the run failed: {failure}"),
    }
}

async fn until_due(schedule: &Schedule, origin: Timestamp) {
    let due = schedule.next(Timestamp::now(), origin).unwrap_or(Timestamp::MAX);
    while let Some(nap) = Schedule::nap(Timestamp::now(), due) {
        sleep(nap).await;
    }
}
