//! What a function's calls add up to.

use std::time::Duration;

use funi_proxy::metrics::Histogram;
use http::StatusCode;

#[derive(Clone, Debug, Default)]
pub struct Counters {
    pub started: u64,
    /// Calls that have ended, by status. A function uses few, so this is a list.
    pub ended: Vec<(StatusCode, u64)>,
    pub durations: Histogram,
}

impl Counters {
    pub(crate) fn record(&mut self, status: StatusCode, duration: Duration) {
        match self.ended.iter_mut().find(|(known, _)| *known == status) {
            Some((_, count)) => *count += 1,
            None => self.ended.push((status, 1)),
        }
        self.durations.record(duration);
    }
}
