//! A function's recent log lines, and those who follow them.

use std::collections::VecDeque;
use std::sync::Arc;

use funi_backend::{LogLine, LogQuery, ReplicaId};
use funi_host::Lines;
use funi_model::Id;
use futures_util::stream::{self, BoxStream, StreamExt};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::revision::Revision;

const KEPT_LINES: usize = 5000;
const KEPT_BYTES: usize = 1 << 20;

/// Shorter text turns up in logs by chance, and masking it would give it away.
const SHORTEST_MASKED: usize = 6;

#[derive(Default)]
pub(crate) struct Log {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    lines: VecDeque<LogLine>,
    bytes: usize,
    followers: Vec<mpsc::Sender<LogLine>>,
}

impl Log {
    /// Where a replica's output goes: here and to the program's own log, with its secrets masked.
    pub(crate) fn sink(self: &Arc<Self>, replica: ReplicaId, revision: &Revision) -> Lines {
        let log = Arc::clone(self);
        let function: Id = revision.workload().id.clone();
        let mask = Mask::new(revision.secret_files.values());
        Lines::new(move |_, text| {
            let text = mask.apply(text);
            tracing::info!(target: "output", %function, %replica, "{text}");
            log.push(LogLine { replica: replica.clone(), time: Timestamp::now(), text: text.into() });
        })
    }

    fn push(&self, line: LogLine) {
        let mut state = self.state.lock();
        // A follower that has fallen too far behind is ended, not given a log with holes in it.
        state.followers.retain(|follower| follower.try_send(line.clone()).is_ok());
        state.bytes += line.text.len();
        state.lines.push_back(line);
        while state.lines.len() > KEPT_LINES || state.bytes > KEPT_BYTES {
            state.bytes -= state.lines.pop_front().map_or(0, |oldest| oldest.text.len());
        }
    }

    pub(crate) fn read(&self, query: LogQuery) -> BoxStream<'static, LogLine> {
        let LogQuery { replica, since, tail, follow } = query;
        let wanted = move |line: &LogLine| {
            replica.as_ref().is_none_or(|replica| *replica == line.replica)
                && since.is_none_or(|since| line.time >= since)
        };
        let mut state = self.state.lock();
        let newest_first =
            state.lines.iter().rev().filter(|line| wanted(line)).take(tail.unwrap_or(usize::MAX));
        let past = stream::iter(newest_first.cloned().collect::<Vec<_>>().into_iter().rev());
        if !follow {
            return past.boxed();
        }
        let (follower, mut lines) = mpsc::channel(KEPT_LINES);
        state.followers.retain(|follower| !follower.is_closed());
        state.followers.push(follower);
        let future = stream::poll_fn(move |context| lines.poll_recv(context));
        past.chain(future.filter(move |line| std::future::ready(wanted(line)))).boxed()
    }
}

/// The lines of secret values, longest first so that a part never hides the whole.
struct Mask(Vec<String>);

impl Mask {
    fn new<'a>(values: impl Iterator<Item = &'a Vec<u8>>) -> Self {
        let lines = values.filter_map(|value| str::from_utf8(value).ok()).flat_map(str::lines).map(str::trim);
        let mut lines: Vec<String> =
            lines.filter(|line| line.len() >= SHORTEST_MASKED).map(str::to_owned).collect();
        lines.sort_by_key(|line| std::cmp::Reverse(line.len()));
        Self(lines)
    }

    fn apply(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for secret in &self.0 {
            if text.contains(secret) {
                text = text.replace(secret, "[secret]");
            }
        }
        text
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

    #[test]
    fn every_line_of_a_secret_is_masked() {
        let secrets = [b"hunter2\n".to_vec(), b"hunter2-long\nsecond line".to_vec(), b"on".to_vec()];
        let masked = Mask::new(secrets.iter()).apply("on hunter2-long, hunter2, second line");
        assert_eq!(masked, "on [secret], [secret], [secret]");
    }
}
