//! What the state folder's `runs/` keeps of each run.
//!
//! `NAME.NAMESPACE.DIGEST.json` says that a spec without a schedule has run, so that it does not run again.
//! `history/NAME.NAMESPACE.json` lists the run's latest executions. Both have a `version`.

use std::io;
use std::path::{Path, PathBuf};

use funi_backend::{Execution, Outcome};
use funi_host::files::write_whole;
use funi_model::{Id, Workload};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

const VERSION: u32 = 1;

#[derive(Clone)]
pub(super) struct Records(pub(super) PathBuf);

/// The fields of an outcome's file that are read back.
#[derive(Deserialize)]
struct StoredOutcome {
    ended: Timestamp,
    cause: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct StoredHistory {
    version: u32,
    executions: Vec<StoredExecution>,
}

#[derive(Serialize, Deserialize)]
struct StoredExecution {
    name: String,
    started: Timestamp,
    ended: Option<Timestamp>,
    /// An execution that has ended without a cause has succeeded.
    cause: Option<String>,
}

impl Records {
    pub(super) fn outcome_file(&self, run: &Workload) -> PathBuf {
        let (id, digest) = (&run.id, run.run.as_ref().map_or("", |run| &run.digest));
        self.0.join(format!("{}.{}.{digest}.json", id.name, id.namespace))
    }

    pub(super) fn write_outcome(&self, run: &Workload, status: u8, cause: Option<&str>) -> io::Result<()> {
        let template = run.template.as_ref().map(|used| json!({"name": used.name, "digest": used.digest}));
        let outcome = json!({"version": VERSION, "ended": Timestamp::now(), "status": status, "cause": cause, "template": template});
        self.write(&self.outcome_file(run), outcome.to_string().into())
    }

    /// The execution that an outcome's file tells of. The file does not say when that started.
    pub(super) fn read_outcome(&self, run: &Workload) -> Option<Execution> {
        let StoredOutcome { ended, cause } =
            serde_json::from_slice(&std::fs::read(self.outcome_file(run)).ok()?).ok()?;
        let outcome = cause.map_or(Outcome::Succeeded, Outcome::Failed);
        Some(Execution { name: format!("{}-0", run.id.name), started: ended, ended: Some(ended), outcome })
    }

    pub(super) fn read_history(&self, run: &Id) -> Vec<Execution> {
        let text = std::fs::read(self.history_file(run)).unwrap_or_default();
        let history =
            serde_json::from_slice::<StoredHistory>(&text).ok().filter(|history| history.version == VERSION);
        let execution = |StoredExecution { name, started, ended, cause }| {
            let outcome = match (ended, cause) {
                (None, _) => Outcome::Failed("funi stopped while it ran".into()),
                (_, Some(cause)) => Outcome::Failed(cause),
                (_, None) => Outcome::Succeeded,
            };
            Execution { name, started, ended, outcome }
        };
        history.into_iter().flat_map(|history| history.executions).map(execution).collect()
    }

    pub(super) fn write_history(&self, run: &Id, history: Vec<Execution>) -> io::Result<()> {
        let stored = |Execution { name, started, ended, outcome }| {
            let cause = if let Outcome::Failed(cause) = outcome { Some(cause) } else { None };
            StoredExecution { name, started, ended, cause }
        };
        let history =
            StoredHistory { version: VERSION, executions: history.into_iter().map(stored).collect() };
        self.write(&self.history_file(run), serde_json::to_vec(&history)?)
    }

    /// A state folder that has been deleted is not made again, because it would have no lock.
    fn write(&self, path: &Path, bytes: Vec<u8>) -> io::Result<()> {
        fs_err::metadata(self.0.parent().unwrap_or(&self.0))?;
        write_whole(path, bytes, 0o600)
    }

    fn history_file(&self, run: &Id) -> PathBuf {
        self.0.join("history").join(format!("{}.{}.json", run.name, run.namespace))
    }
}
