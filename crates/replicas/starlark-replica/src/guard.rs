//! Ends the replica when the interpreter's own limits do not hold.
//!
//! The interpreter checks for cancellation and counts its heap only between steps, and one step, such as a
//! call of a built-in function, can take any time and any memory.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::anyhow;
use funi_starlark::memory_in_use;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

/// What all calls of a replica may take together.
const MEMORY_LIMIT: u64 = 1 << 30;
/// How long a script may go on after it was cancelled.
const STOP_TIME: Duration = Duration::from_secs(2);
const PERIOD: Duration = Duration::from_millis(10);

pub(super) struct Guard {
    memory_at_start: u64,
    cancelled: Mutex<Vec<(Weak<Running>, Instant)>>,
    work: Notify,
    /// Held by every script that runs.
    activity: Arc<()>,
}

/// Held by a script while it runs.
pub(super) struct Running {
    cancelled: AtomicBool,
    _activity: Arc<()>,
}

impl Running {
    pub(super) fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}

/// Held by whoever waits for a script. Dropping it cancels the script.
pub(super) struct Waiting {
    guard: Arc<Guard>,
    script: Weak<Running>,
}

impl Drop for Waiting {
    fn drop(&mut self) {
        if let Some(running) = self.script.upgrade() {
            running.cancelled.store(true, Ordering::Relaxed);
            self.guard.cancelled.lock().push((self.script.clone(), Instant::now()));
        }
    }
}

impl Guard {
    pub(super) fn new() -> Self {
        Self {
            memory_at_start: memory_in_use(),
            cancelled: Mutex::default(),
            work: Notify::new(),
            activity: Arc::default(),
        }
    }

    pub(super) fn watch(self: &Arc<Self>) -> (Waiting, Arc<Running>) {
        let running =
            Arc::new(Running { cancelled: AtomicBool::new(false), _activity: Arc::clone(&self.activity) });
        self.work.notify_one();
        (Waiting { guard: Arc::clone(self), script: Arc::downgrade(&running) }, running)
    }

    pub(super) async fn until_breached(&self) -> anyhow::Error {
        loop {
            if Arc::strong_count(&self.activity) == 1 {
                self.work.notified().await;
            }
            sleep(PERIOD).await;
            if memory_in_use().saturating_sub(self.memory_at_start) > MEMORY_LIMIT {
                return anyhow!("the script took more than {} MiB of memory", MEMORY_LIMIT >> 20);
            }
            let mut cancelled = self.cancelled.lock();
            cancelled.retain(|(script, _)| script.strong_count() > 0);
            if cancelled.iter().any(|(_, since)| since.elapsed() > STOP_TIME) {
                return anyhow!("the script did not stop when its call was given up");
            }
        }
    }
}
