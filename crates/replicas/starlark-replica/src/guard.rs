//! Cancels scripts, and notices when the interpreter's own limits do not hold.
//!
//! The interpreter checks for cancellation and counts its heap only between steps, and one step, such as a
//! call of a built-in function, can take any time and any memory. Only ending the process stops such a step.

use std::sync::{Arc, Weak};
use std::time::Duration;

use funi_starlark::memory_in_use;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

/// What all calls of a replica may take together.
const MEMORY_LIMIT: u64 = 1 << 30;
/// How long a script may go on after it was cancelled.
const STOP_TIME: Duration = Duration::from_secs(2);
/// How long a replica with a stuck script waits for its other calls: first while it still takes new ones, and
/// then again while it does not.
const OTHER_CALLS_TIME: Duration = Duration::from_secs(30);
const CHECK_PERIOD: Duration = Duration::from_millis(10);

#[derive(Debug, thiserror::Error)]
pub(super) enum Breach {
    #[error("the script took more than {} MiB of memory", MEMORY_LIMIT >> 20)]
    Memory,
    #[error("the script did not stop when its call was cancelled")]
    Stuck,
}

pub(super) struct Guard {
    memory_at_start: u64,
    /// The scripts that still ran when they were cancelled, each with the time of that.
    cancelled: Mutex<Vec<(Weak<Running>, Instant)>>,
    script_started: Notify,
    /// Every script that runs holds a clone, so the reference count says how many there are.
    script_counter: Arc<()>,
    /// Cancelled once the replica has to end because a script is stuck.
    pub(super) must_end: CancellationToken,
}

/// A script holds this while it runs.
pub(super) struct Running {
    pub(super) cancellation: CancellationToken,
    _counted: Arc<()>,
}

/// The task that waits for a script holds this. Dropping it cancels the script.
pub(super) struct CancelOnDrop {
    guard: Arc<Guard>,
    script: Weak<Running>,
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(running) = self.script.upgrade() {
            running.cancellation.cancel();
            self.guard.cancelled.lock().push((self.script.clone(), Instant::now()));
        }
    }
}

impl Guard {
    pub(super) fn new() -> Self {
        Self {
            memory_at_start: memory_in_use(),
            cancelled: Mutex::default(),
            script_started: Notify::new(),
            script_counter: Arc::default(),
            must_end: CancellationToken::new(),
        }
    }

    pub(super) fn watch(self: &Arc<Self>) -> (CancelOnDrop, Arc<Running>) {
        let running = Arc::new(Running {
            cancellation: CancellationToken::new(),
            _counted: Arc::clone(&self.script_counter),
        });
        self.script_started.notify_waiters();
        (CancelOnDrop { guard: Arc::clone(self), script: Arc::downgrade(&running) }, running)
    }

    /// Returns when the process must end at once. For a stuck script it first cancels [`Self::must_end`], at a
    /// moment without other calls if there is one.
    pub(super) async fn until_breached(&self) -> Breach {
        let stuck = async {
            self.until(|| self.has_stuck_script()).await;
            let _ =
                timeout(OTHER_CALLS_TIME, self.until(|| self.scripts() <= self.cancelled_scripts())).await;
            self.must_end.cancel();
            sleep(OTHER_CALLS_TIME).await;
        };
        tokio::select! {
            () = self.until(|| memory_in_use().saturating_sub(self.memory_at_start) > MEMORY_LIMIT) => Breach::Memory,
            () = stuck => Breach::Stuck,
        }
    }

    /// Checks the condition regularly, but only while a script runs.
    async fn until(&self, condition: impl Fn() -> bool) {
        loop {
            sleep(CHECK_PERIOD).await;
            if condition() {
                return;
            }
            let script_started = self.script_started.notified();
            if self.scripts() == 0 {
                script_started.await;
            }
        }
    }

    fn scripts(&self) -> usize {
        Arc::strong_count(&self.script_counter) - 1
    }

    fn cancelled_scripts(&self) -> usize {
        self.cancelled.lock().iter().filter(|(script, _)| script.strong_count() > 0).count()
    }

    fn has_stuck_script(&self) -> bool {
        let mut cancelled = self.cancelled.lock();
        cancelled.retain(|(script, _)| script.strong_count() > 0);
        cancelled.iter().any(|(_, since)| since.elapsed() > STOP_TIME)
    }
}
