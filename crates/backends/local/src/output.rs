//! Where a replica's output goes, and how its last lines come to explain a failed start.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use funi_backend::{Log, LogLine, ReplicaId};
use funi_host::Lines;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::revision::Revision;

const EXCERPT_LINES: usize = 20;
const EXCERPT_LINE_BYTES: usize = 300;
/// How long the pipes of a program that has ended are still read. A child that it left behind may hold them open.
const LAST_OUTPUT: Duration = Duration::from_millis(250);

/// The stack frames of an interpreter's and a template's own module loader, which would push the user's file out of an excerpt.
const LOADER_FRAMES: [&str; 3] = ["node:internal/", "at load (", "<frozen importlib"];

/// Sends a replica's output to its function's log and to this program's own, with the secrets masked.
pub(crate) fn lines(log: &Arc<Log>, replica: ReplicaId, revision: &Revision) -> Lines {
    let (log, function) = (Arc::clone(log), revision.workload().id.clone());
    let lines = Lines::new(move |_, text| {
        tracing::info!(target: "output", %function, %replica, "{text}");
        log.push(LogLine { replica: replica.clone(), time: Timestamp::now(), text: text.into() });
    });
    lines.mask.add(revision.secret_files.values());
    lines
}

/// The last lines that a starting replica has printed. Dropping it stops the recording.
pub(crate) struct Excerpt {
    lines: Arc<Mutex<VecDeque<String>>>,
    all_read: oneshot::Receiver<()>,
}

impl Excerpt {
    /// Returns a copy of `log` that also records into the excerpt.
    pub(crate) fn record(log: &Lines) -> (Lines, Self) {
        let (writer, all_read) = oneshot::channel();
        let lines = Arc::<Mutex<VecDeque<String>>>::default();
        let (recorded, sink) = (Arc::downgrade(&lines), Arc::clone(&log.sink));
        let record = move |stream, line: &str| {
            // The channel closes when the last copy of this closure is dropped.
            let _ = &writer;
            if let Some(recorded) = recorded.upgrade()
                && !line.trim().is_empty()
                && !LOADER_FRAMES.iter().any(|frame| line.contains(frame))
            {
                let mut recorded = recorded.lock();
                recorded.push_back(line[..line.floor_char_boundary(EXCERPT_LINE_BYTES)].to_owned());
                if recorded.len() > EXCERPT_LINES {
                    recorded.pop_front();
                }
            }
            sink(stream, line);
        };
        (Lines { sink: Arc::new(record), ..log.clone() }, Self { lines, all_read })
    }

    /// Waits until the program's pipes have been read to their ends.
    pub(crate) async fn finish(self) -> Vec<String> {
        let _ = tokio::time::timeout(LAST_OUTPUT, self.all_read).await;
        self.lines.lock().drain(..).collect()
    }
}
