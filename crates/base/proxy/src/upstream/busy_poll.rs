//! Keeps a thread awake while it waits for a server that answers within microseconds.
//!
//! Putting a core to sleep and waking it again takes about as long as such a reply, and nearly as much CPU time.
//! Polling soon stops if the server is slower or has no free core, or if the thread has other calls to serve.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use crate::threads::Reactor;

const LONGEST_POLL: Duration = Duration::from_micros(80);
const MAX_PENALTY: u16 = 1024;

thread_local! {
    /// How many calls on this connection thread wait for a reply.
    static WAITING: Cell<u32> = const { Cell::new(0) };
}

/// Remembers whether polling has paid off on one connection.
#[derive(Clone, Copy, Default)]
pub(super) struct BusyPoll {
    /// How many replies are still to be awaited without polling.
    skips: u16,
    /// The number of skips after a miss. It doubles with each miss and shrinks by an eighth with each success,
    /// so polling goes on only while about five tries in six succeed.
    penalty: u16,
}

impl BusyPoll {
    pub(super) async fn wait<T>(&mut self, mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> T {
        if Reactor::current() == Reactor::MAIN {
            return poll_fn(poll).await;
        }
        let _counted = Waiting::begin();
        if self.skips > 0 {
            self.skips -= 1;
            return poll_fn(poll).await;
        }
        let start = Instant::now();
        while WAITING.get() == 1 && start.elapsed() < LONGEST_POLL {
            if let Poll::Ready(output) = poll_fn(|cx| Poll::Ready(poll(cx))).await {
                self.penalty = self.penalty * 7 / 8;
                return output;
            }
            // The runtime checks its sockets, without sleeping, before it resumes this task.
            tokio::task::yield_now().await;
        }
        self.penalty = (self.penalty * 2 + 2).min(MAX_PENALTY);
        self.skips = self.penalty;
        poll_fn(poll).await
    }
}

/// A task never leaves a connection thread, so this is dropped on the thread that counted it.
struct Waiting;

impl Waiting {
    fn begin() -> Self {
        WAITING.set(WAITING.get() + 1);
        Self
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        WAITING.set(WAITING.get() - 1);
    }
}
