//! A lease on one call. It lives in memory alone, so after a crash every call is due again.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use funi_backend::{Receipt, Verdict};
use funi_model::Id;
use rusqlite::{Connection, params};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::books::Books;
use super::now;
use crate::database::Database;

const AFTER_FAILURE: Duration = Duration::from_secs(1);

pub(super) struct LocalReceipt {
    database: Database,
    books: Arc<Books>,
    function: Id,
    call: Uuid,
    cancelled: CancellationToken,
}

impl LocalReceipt {
    pub(super) fn take(database: &Database, books: &Arc<Books>, function: &Id, call: Uuid) -> Option<Self> {
        let cancelled = books.lease(call)?;
        Some(Self {
            database: database.clone(),
            books: Arc::clone(books),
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

    async fn settle(self: Box<Self>, verdict: Verdict) {
        let (ends, dies) = (!matches!(verdict, Verdict::RetryAfter(_)), matches!(verdict, Verdict::Dead(_)));
        // The lease is kept until the verdict is written, or a failing disk would run the call again and again.
        loop {
            let (call, verdict) = (self.call, verdict.clone());
            let (books, function) = (Arc::clone(&self.books), self.function.clone());
            let then = move |rows: Option<&usize>| {
                // No row is left of a call that was cancelled meanwhile.
                if ends && rows == Some(&1) {
                    books.update(&function, |backlog| {
                        backlog.pending -= 1;
                        backlog.processed += 1;
                        backlog.dead += u64::from(dies);
                    });
                }
            };
            if self.database.run_then(move |database| write(database, call, verdict), then).await.is_ok() {
                return;
            }
            tokio::time::sleep(AFTER_FAILURE).await;
        }
    }
}

fn write(database: &Connection, call: Uuid, verdict: Verdict) -> rusqlite::Result<usize> {
    let (wait, reason) = match verdict {
        Verdict::Done => {
            return database.prepare_cached("DELETE FROM calls WHERE id = ?")?.execute([call.as_bytes()]);
        }
        Verdict::RetryAfter(wait) => (wait, None),
        Verdict::Dead(reason) => (Duration::ZERO, Some(reason)),
    };
    let due = now().saturating_add(wait.as_millis().try_into().unwrap_or(i64::MAX));
    let mut update = database
        .prepare_cached("UPDATE calls SET failures = failures + 1, due = ?, reason = ? WHERE id = ?")?;
    update.execute(params![due, reason, call.as_bytes()])
}

impl Drop for LocalReceipt {
    fn drop(&mut self) {
        self.books.end_lease(&self.function, self.call);
    }
}
