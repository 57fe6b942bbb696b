//! The state folder's `SQLite` database, on a thread of its own.
//!
//! All jobs that arrive during one commit share the next, so many callers share one sync of the disk.

use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode};
use tokio::sync::oneshot;

use crate::StateFolder;

/// Script N takes the database from version N to N + 1.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];

const LARGEST_BATCH: usize = 512;
/// After this long without work, free space is handed back to the file system.
const TIDY_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, thiserror::Error)]
pub enum DatabaseError {
    #[error("the disk is full")]
    Full,
    #[error("{0}")]
    Failed(String),
}

impl From<rusqlite::Error> for DatabaseError {
    fn from(error: rusqlite::Error) -> Self {
        if error.sqlite_error_code() == Some(ErrorCode::DiskFull) {
            Self::Full
        } else {
            Self::Failed(error.to_string())
        }
    }
}

/// Does its work, unless the batch has failed already, and returns what to do once the batch has ended.
type Job = Box<dyn FnOnce(&Connection, &mut Batch) -> Finish + Send>;
type Finish = Box<dyn FnOnce(&Batch)>;
type Batch = Result<(), DatabaseError>;

#[derive(Clone)]
pub struct Database {
    jobs: Sender<Job>,
    pub(crate) folder: PathBuf,
}

impl Database {
    pub fn open(state: &StateFolder) -> Result<Self, DatabaseError> {
        let path = state.path().join("funi.db");
        let named =
            |error: DatabaseError| DatabaseError::Failed(format!("cannot open {}: {error}", path.display()));
        let connection = connect(&path).map_err(named)?;
        let (jobs, queued) = mpsc::channel();
        let thread =
            std::thread::Builder::new().name("database".into()).spawn(move || work(&connection, &queued));
        thread.map_err(|error| named(DatabaseError::Failed(error.to_string())))?;
        Ok(Self { jobs, folder: state.path().to_owned() })
    }

    /// Runs `job` in a transaction, and returns once that is on disk.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, DatabaseError> {
        self.run_then(job, |_| {}).await
    }

    /// `then` keeps memory in step with the disk. It runs in order of commit, even if the caller has left.
    pub(crate) async fn run_then<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
        then: impl FnOnce(Option<&T>) + Send + 'static,
    ) -> Result<T, DatabaseError> {
        let (done, outcome) = oneshot::channel();
        let job: Job = Box::new(move |connection, batch| {
            let value = batch.clone().and_then(|()| Ok(job(connection)?));
            *batch = value.as_ref().map(drop).map_err(Clone::clone);
            Box::new(move |batch| {
                let value = batch.clone().and(value);
                then(value.as_ref().ok());
                let _ = done.send(value);
            })
        });
        let _ = self.jobs.send(job);
        outcome.await.unwrap_or_else(|_| Err(DatabaseError::Failed("the database has closed".into())))
    }
}

fn connect(path: &Path) -> Result<Connection, DatabaseError> {
    // It holds secrets. SQLite gives its other files the mode of this one.
    let created = std::fs::OpenOptions::new().create(true).append(true).mode(0o600).open(path);
    drop(created.map_err(|error| DatabaseError::Failed(error.to_string()))?);
    let connection = Connection::open(path)?;
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let Some(pending) = MIGRATIONS.get(version as usize..) else {
        return Err(DatabaseError::Failed(format!("its format, version {version}, is that of a newer funi")));
    };
    connection.execute_batch(
        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = FAST;",
    )?;
    for (script, version) in pending.iter().zip(version + 1..) {
        connection.execute_batch(&format!("BEGIN; {script} PRAGMA user_version = {version}; COMMIT;"))?;
    }
    Ok(connection)
}

fn work(connection: &Connection, jobs: &Receiver<Job>) {
    let execute = |statement| Ok(connection.prepare_cached(statement)?.execute([]).map(drop)?);
    let mut patience = Duration::MAX;
    loop {
        let first = match jobs.recv_timeout(std::mem::replace(&mut patience, TIDY_AFTER)) {
            Ok(job) => job,
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                // If this fails, the space stays with the database, which reuses it.
                let _ = tidy(connection);
                patience = Duration::MAX;
                continue;
            }
        };
        let mut batch: Batch = execute("BEGIN");
        let arrived = [first].into_iter().chain(jobs.try_iter()).take(LARGEST_BATCH);
        let finishes: Vec<Finish> = arrived.map(|job| job(connection, &mut batch)).collect();
        let batch = batch.and_then(|()| execute("COMMIT"));
        if !connection.is_autocommit() {
            let _ = execute("ROLLBACK");
        }
        for finish in finishes {
            finish(&batch);
        }
    }
}

fn tidy(connection: &Connection) -> rusqlite::Result<()> {
    // A row for each page that is freed, and nothing is freed unless they are read.
    connection
        .prepare("PRAGMA incremental_vacuum(16384)")?
        .query_map([], |_| Ok(()))?
        .try_for_each(|row| row)?;
    connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))
}
