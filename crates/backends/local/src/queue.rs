//! The queues of this machine: rows in the database, of which only those being delivered are in memory.

mod books;
mod receipt;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use funi_backend::{Backlog, DeadLetter, Lease, Queue, QueueError, QueuedCall, StoredRequest, Watch};
use funi_model::Id;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, params};
use uuid::Uuid;

use self::books::{Books, function_of, key};
use self::receipt::LocalReceipt;
use crate::database::{Database, DatabaseError};

pub struct LocalQueue {
    database: Database,
    books: Arc<Books>,
    limit: u64,
}

impl From<DatabaseError> for QueueError {
    fn from(error: DatabaseError) -> Self {
        match error {
            DatabaseError::Full => Self::NoSpace,
            DatabaseError::Failed(cause) => Self::Failed(cause),
        }
    }
}

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

fn call_of(function: &Id, row: &Row<'_>) -> rusqlite::Result<QueuedCall> {
    let request = StoredRequest(row.get::<_, Vec<u8>>("request")?.into());
    Ok(QueuedCall { id: Uuid::from_bytes(row.get("id")?), function: function.clone(), request })
}

impl LocalQueue {
    /// `limit` is the most calls and dead letters that one function may have.
    pub async fn open(database: Database, limit: u64) -> Result<Self, DatabaseError> {
        let books = Arc::new(Books::new(database.run(Books::count).await?, database.folder.clone()));
        Ok(Self { database, books, limit })
    }

    async fn insert(
        &self,
        call: QueuedCall,
        failures: u32,
        reason: Option<String>,
    ) -> Result<(), QueueError> {
        let QueuedCall { id, function, request } = call;
        let place = self.books.reserve(function, request.0.len(), self.limit)?;
        let (name, is_dead) = (key(&place.function), reason.is_some());
        let job = move |database: &Connection| {
            let mut insert =
                database.prepare_cached("INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?, ?, ?)")?;
            insert.execute(params![id.as_bytes(), name, now(), failures, reason, &request.0[..]])
        };
        self.database.run_then(job, move |rows| place.release(rows == Some(&1), is_dead)).await?;
        Ok(())
    }

    async fn change_dead(
        &self,
        statement: &'static str,
        function: &Id,
        call: Option<Uuid>,
        revives: bool,
    ) -> Result<u64, QueueError> {
        let (books, function, name) = (Arc::clone(&self.books), function.clone(), key(function));
        let job = move |database: &Connection| {
            let condition = "function = ?1 AND reason IS NOT NULL AND (?2 IS NULL OR id = ?2)";
            Ok(database.execute(
                &format!("{statement} WHERE {condition}"),
                params![name, call.map(Uuid::into_bytes)],
            )? as u64)
        };
        let then = move |count: Option<&u64>| {
            let count = count.copied().unwrap_or_default();
            books.update(&function, |backlog| {
                backlog.dead -= count;
                backlog.pending += if revives { count } else { 0 };
            });
        };
        Ok(self.database.run_then(job, then).await?)
    }
}

#[async_trait]
impl Queue for LocalQueue {
    async fn push(&self, call: QueuedCall) -> Result<(), QueueError> {
        self.insert(call, 0, None).await
    }

    async fn bury(&self, call: QueuedCall, attempts: u32, reason: &str) -> Result<(), QueueError> {
        self.insert(call, attempts, Some(reason.to_owned())).await
    }

    fn watch(&self) -> Watch<Id> {
        self.books.watch()
    }

    async fn lease(&self, function: &Id, most: usize) -> Result<Vec<Lease>, QueueError> {
        let changed = self.books.changes(function);
        while self.books.backlog(function).pending > 0 {
            let (database, books, id) = (self.database.clone(), Arc::clone(&self.books), function.clone());
            let (leases, wait) = self
                .database
                .run(move |connection| take_due(connection, &database, &books, &id, most))
                .await?;
            if !leases.is_empty() {
                return Ok(leases);
            }
            let _ = tokio::time::timeout(wait, changed.notified()).await;
        }
        Ok(Vec::new())
    }

    async fn cancel(&self, call: Uuid) -> Result<bool, QueueError> {
        let job = move |database: &Connection| {
            let statement = "DELETE FROM calls WHERE id = ? AND reason IS NULL RETURNING function";
            database
                .query_row(statement, [call.as_bytes()], |row| Ok(function_of(&row.get::<_, String>(0)?)))
                .optional()
        };
        let books = Arc::clone(&self.books);
        let then = move |function: Option<&Option<Id>>| {
            if let Some(Some(function)) = function {
                books.update(function, |backlog| backlog.pending -= 1);
                books.cancel(call);
            }
        };
        Ok(self.database.run_then(job, then).await?.is_some())
    }

    async fn backlogs(&self) -> BTreeMap<Id, Backlog> {
        self.books.backlogs()
    }

    async fn dead_letters(&self, function: &Id, most: usize) -> Result<Vec<DeadLetter>, QueueError> {
        let function = function.clone();
        let job = move |database: &Connection| {
            // Only a request's start, since a thousand whole ones may be a gigabyte.
            let statement = "SELECT id, substr(request, 1, 8192) AS request, failures, reason, due FROM calls
                             WHERE function = ? AND reason IS NOT NULL ORDER BY due LIMIT ?";
            let letter = |row: &Row<'_>| {
                let QueuedCall { id, request, .. } = call_of(&function, row)?;
                let time = Timestamp::from_millisecond(row.get("due")?).unwrap_or_default();
                Ok(DeadLetter {
                    id,
                    request_line: request.first_line(),
                    attempts: row.get("failures")?,
                    reason: row.get("reason")?,
                    time,
                })
            };
            database
                .prepare(statement)?
                .query_map(params![key(&function), i64::try_from(most).unwrap_or(-1)], letter)?
                .collect()
        };
        Ok(self.database.run(job).await?)
    }

    async fn replay(&self, function: &Id, call: Option<Uuid>) -> Result<u64, QueueError> {
        self.change_dead("UPDATE calls SET reason = NULL, failures = 0", function, call, true).await
    }

    async fn discard(&self, function: &Id, call: Option<Uuid>) -> Result<u64, QueueError> {
        self.change_dead("DELETE FROM calls", function, call, false).await
    }
}

/// Returns the leases, and how long it is until the next call is due.
fn take_due(
    connection: &Connection,
    database: &Database,
    books: &Arc<Books>,
    function: &Id,
    most: usize,
) -> rusqlite::Result<(Vec<Lease>, Duration)> {
    let mut pending = connection.prepare_cached(
        "SELECT id, due FROM calls WHERE function = ? AND reason IS NULL ORDER BY due, rowid",
    )?;
    let mut whole = connection.prepare_cached("SELECT id, request, failures FROM calls WHERE id = ?")?;
    let (mut rows, mut leases, now) = (pending.query([key(function)])?, Vec::new(), now());
    while leases.len() < most
        && let Some(row) = rows.next()?
    {
        let (id, due): (_, i64) = (Uuid::from_bytes(row.get(0)?), row.get(1)?);
        if due > now {
            return Ok((leases, Duration::from_millis(due.abs_diff(now))));
        }
        if let Some(receipt) = LocalReceipt::take(database, books, function, id) {
            let (call, failures) = whole
                .query_row([id.as_bytes()], |row| Ok((call_of(function, row)?, row.get("failures")?)))?;
            leases.push(Lease { call, failures, receipt: Box::new(receipt) });
        }
    }
    Ok((leases, Duration::MAX))
}
