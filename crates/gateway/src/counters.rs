//! What a function's calls add up to.

use std::time::Duration;

use http::StatusCode;

/// The upper bounds of the histogram: Prometheus's defaults.
pub const SECONDS_BUCKETS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

#[derive(Clone, Debug, Default)]
pub struct Counters {
    pub started: u64,
    /// Calls that have ended, by status. A function uses few, so this is a list.
    pub ended: Vec<(StatusCode, u64)>,
    /// Calls whose duration falls in each of [`SECONDS_BUCKETS`] and no lower one.
    pub buckets: [u64; SECONDS_BUCKETS.len()],
    pub total_time: Duration,
}

impl Counters {
    pub fn ended_total(&self) -> u64 {
        self.ended.iter().map(|(_, count)| count).sum()
    }

    pub(crate) fn record(&mut self, status: StatusCode, duration: Duration) {
        match self.ended.iter_mut().find(|(known, _)| *known == status) {
            Some((_, count)) => *count += 1,
            None => self.ended.push((status, 1)),
        }
        let seconds = duration.as_secs_f64();
        if let Some(bucket) = SECONDS_BUCKETS.iter().position(|&bound| seconds <= bound) {
            self.buckets[bucket] += 1;
        }
        self.total_time += duration;
    }
}
