//! A lease on one call. It lives in memory alone, so after a crash every call is due again.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use funi_backend::{QueueError, Receipt, Verdict};
use funi_model::Id;
use jiff::Timestamp;
use rusqlite::{Connection, ToSql, params};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::counts::QueueCounts;
use crate::database::{Database, Durability};

pub(super) struct LocalReceipt {
    database: Database,
    counts: Arc<QueueCounts>,
    function: Id,
    call: Uuid,
    cancelled: CancellationToken,
}

impl LocalReceipt {
    pub(super) fn take(
        database: &Database,
        counts: &Arc<QueueCounts>,
        function: &Id,
        call: Uuid,
    ) -> Option<Self> {
        let cancelled = counts.lease(call)?;
        Some(Self {
            database: database.clone(),
            counts: Arc::clone(counts),
            function: function.clone(),
            call,
            cancelled,
        })
    }
}

#[async_trait]
impl Receipt for LocalReceipt {
    async fn cancelled(&self) {
        self.cancelled.cancelled().await;
    }

    async fn settle(&self, verdict: &Verdict) -> Result<(), QueueError> {
        let (ends, dies) = (!matches!(verdict, Verdict::RetryAfter(_)), matches!(verdict, Verdict::Dead(_)));
        let (call, verdict) = (self.call, verdict.clone());
        let (counts, function) = (Arc::clone(&self.counts), self.function.clone());
        let then = move |found: Option<&Found>| match found {
            Some(Found::Pending) if ends => counts.update(&function, |backlog| {
                backlog.pending -= 1;
                backlog.processed += 1;
                backlog.dead += u64::from(dies);
            }),
            Some(Found::DeadLetter) => counts.update(&function, |backlog| backlog.dead -= 1),
            _ => {}
        };
        self.database
            .write(Durability::BestEffort, move |database| write(database, call, verdict), then)
            .await?;
        Ok(())
    }
}

/// The row that a verdict changed.
enum Found {
    Pending,
    /// The call was abandoned while it ran, and then succeeded, so its dead letter has been deleted.
    DeadLetter,
    /// The call was cancelled or abandoned while it ran.
    Nothing,
}

fn write(database: &Connection, call: Uuid, verdict: Verdict) -> rusqlite::Result<Found> {
    let changes = |statement: &str, values: &[&dyn ToSql]| {
        Ok::<_, rusqlite::Error>(database.prepare_cached(statement)?.execute(values)? > 0)
    };
    let (wait, reason) = match verdict {
        Verdict::Done
            if changes("DELETE FROM calls WHERE id = ? AND reason IS NULL", &[call.as_bytes()])? =>
        {
            return Ok(Found::Pending);
        }
        Verdict::Done if changes("DELETE FROM calls WHERE id = ?", &[call.as_bytes()])? => {
            return Ok(Found::DeadLetter);
        }
        Verdict::Done => return Ok(Found::Nothing),
        Verdict::RetryAfter(wait) => (wait, None),
        Verdict::Dead(reason) => (Duration::ZERO, Some(reason)),
    };
    let due =
        Timestamp::now().as_millisecond().saturating_add(wait.as_millis().try_into().unwrap_or(i64::MAX));
    let update =
        "UPDATE calls SET failures = failures + 1, due = ?, reason = ? WHERE id = ? AND reason IS NULL";
    Ok(if changes(update, params![due, reason, call.as_bytes()])? { Found::Pending } else { Found::Nothing })
}

impl Drop for LocalReceipt {
    fn drop(&mut self) {
        self.counts.end_lease(&self.function, self.call);
    }
}
