//! The recent log lines of each function and run, kept in memory, and the clients that follow them.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use funi_model::Id;
use futures_util::stream::{self, BoxStream, StreamExt};
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use tokio::sync::mpsc;

const KEPT_LINES: usize = 5000;
const KEPT_BYTES: usize = 1 << 20;

/// The name of a replica, or of one execution of a run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ReplicaId(pub Arc<str>);

impl ReplicaId {
    /// The name under which the platform's own messages appear in a log.
    pub fn platform() -> Self {
        Self("funi".into())
    }
}

impl fmt::Display for ReplicaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogLine {
    pub replica: ReplicaId,
    pub time: Timestamp,
    pub text: Arc<str>,
}

impl LogLine {
    /// A message of the platform, marked so that nobody takes it for the function's output.
    pub fn from_platform(message: impl fmt::Display) -> Self {
        Self {
            replica: ReplicaId::platform(),
            time: Timestamp::now(),
            text: format!("funi: {message}").into(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct LogQuery {
    pub replica: Option<ReplicaId>,
    pub since: Option<Timestamp>,
    /// How many of the newest lines to begin with.
    pub tail: Option<usize>,
    pub follow: bool,
}

impl LogQuery {
    fn matches(&self, line: &LogLine) -> bool {
        self.replica.as_ref().is_none_or(|replica| *replica == line.replica)
            && self.since.is_none_or(|since| line.time >= since)
    }
}

/// The owner of a log. A function and a run may have the same name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Function(Id),
    Run(Id),
}

/// The logs of all functions and runs. A backend opens a log when its subject appears, and closes it when the subject
/// is removed. The server copies each `tracing` event with the field `function` or `run` into that subject's log.
#[derive(Default)]
pub struct Logs(RwLock<HashMap<Subject, Arc<Log>>>);

impl Logs {
    /// Returns the subject's log, which is created if it is not open yet.
    pub fn open(&self, subject: Subject) -> Arc<Log> {
        Arc::clone(self.0.write().entry(subject).or_default())
    }

    pub fn close(&self, subject: &Subject) {
        self.0.write().remove(subject);
    }

    pub fn get(&self, subject: &Subject) -> Option<Arc<Log>> {
        self.0.read().get(subject).cloned()
    }

    /// A subject that has no open log has no lines.
    pub fn read(&self, subject: &Subject, query: LogQuery) -> BoxStream<'static, LogLine> {
        self.get(subject).map_or_else(|| stream::empty().boxed(), |log| log.read(query))
    }
}

#[derive(Default)]
pub struct Log(Mutex<State>);

#[derive(Default)]
struct State {
    lines: VecDeque<LogLine>,
    bytes: usize,
    followers: Vec<(mpsc::Sender<LogLine>, LogQuery)>,
}

impl Log {
    pub fn push(&self, line: LogLine) {
        let mut state = self.0.lock();
        state.followers.retain(|(follower, query)| {
            // A follower that has fallen too far behind is told so and ended, and never gets a log with gaps.
            if follower.capacity() == 1 {
                let _ = follower
                    .try_send(LogLine::from_platform("the log grows faster than this client reads it"));
                return false;
            }
            !query.matches(&line) || follower.try_send(line.clone()).is_ok()
        });
        state.bytes += line.text.len();
        state.lines.push_back(line);
        while state.lines.len() > KEPT_LINES || state.bytes > KEPT_BYTES {
            state.bytes -= state.lines.pop_front().map_or(0, |oldest| oldest.text.len());
        }
    }

    pub fn read(&self, query: LogQuery) -> BoxStream<'static, LogLine> {
        let mut state = self.0.lock();
        let matching = state.lines.iter().rev().filter(|line| query.matches(line));
        let newest_first: Vec<_> = matching.take(query.tail.unwrap_or(usize::MAX)).cloned().collect();
        let past = stream::iter(newest_first.into_iter().rev());
        if !query.follow {
            return past.boxed();
        }
        let (follower, mut lines) = mpsc::channel(KEPT_LINES);
        state.followers.retain(|(follower, _)| !follower.is_closed());
        state.followers.push((follower, query));
        past.chain(stream::poll_fn(move |context| lines.poll_recv(context))).boxed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(replica: &str, second: i64) -> LogLine {
        let time = Timestamp::from_second(second).unwrap();
        LogLine { replica: ReplicaId(replica.into()), time, text: second.to_string().into() }
    }

    async fn texts(lines: BoxStream<'static, LogLine>, count: usize) -> Vec<String> {
        lines.take(count).map(|line| line.text.to_string()).collect().await
    }

    #[tokio::test]
    async fn a_follower_gets_the_tail_and_then_new_lines() {
        let log = Log::default();
        (1..=5).for_each(|second| log.push(line(if second == 4 { "b" } else { "a" }, second)));
        let replica = Some(ReplicaId("a".into()));
        let lines = log.read(LogQuery { replica, tail: Some(2), follow: true, since: None });
        log.push(line("b", 6));
        log.push(line("a", 7));
        assert_eq!(texts(lines, 3).await, ["3", "5", "7"]);
        let since = Timestamp::from_second(6).ok();
        assert_eq!(texts(log.read(LogQuery { since, ..LogQuery::default() }), 9).await, ["6", "7"]);
    }

    #[tokio::test]
    async fn a_follower_that_falls_behind_is_told_why_its_log_ends() {
        let log = Log::default();
        let lines = log.read(LogQuery { follow: true, ..LogQuery::default() });
        (0..6000).for_each(|second| log.push(line("a", second)));
        let texts = texts(lines, usize::MAX).await;
        assert_eq!(texts[KEPT_LINES - 2..], ["4998", "funi: the log grows faster than this client reads it"]);
    }
}
