//! A revision with its record of starts and crashes, which decides its back-off.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::revision::Revision;

/// After this many failed starts in a row, calls are told so instead of being kept waiting.
const STALL_AFTER: u32 = 5;
/// A replica that has lived this long is not part of a crash loop.
const STABLE_AFTER: Duration = Duration::from_secs(10);

pub(super) struct Version {
    pub(super) revision: Arc<Revision>,
    /// Makes its code ready while it has no replica.
    pub(super) making: Option<AbortOnDropHandle<()>>,
    has_started: bool,
    failed_starts: u32,
    /// Failed starts and early crashes, in a row.
    setbacks: u32,
    last_failure: Option<Arc<str>>,
    not_before: Option<Instant>,
}

impl Version {
    pub(super) fn new(revision: Revision) -> Self {
        Self {
            revision: Arc::new(revision),
            making: None,
            has_started: false,
            failed_starts: 0,
            setbacks: 0,
            last_failure: None,
            not_before: None,
        }
    }

    pub(super) fn owns(&self, revision: &Arc<Revision>) -> bool {
        Arc::ptr_eq(&self.revision, revision)
    }

    pub(super) fn has_started(&self) -> bool {
        self.has_started
    }

    pub(super) fn is_failing(&self) -> bool {
        self.failed_starts > 0
    }

    /// One that has run is better than one that was never tried, and one that only ever failed is none.
    pub(super) fn is_better_fallback_than(&self, other: Option<&Self>) -> bool {
        // Code that was never made ready would be made from the files as they are now.
        let may_start = self.last_failure.is_none() && !self.revision.is_unmade();
        self.has_started || (may_start && !other.is_some_and(Self::has_started))
    }

    pub(super) fn last_failure(&self) -> Option<Arc<str>> {
        self.last_failure.clone().filter(|_| self.is_failing())
    }

    pub(super) fn stall(&self) -> Option<Arc<str>> {
        self.last_failure().filter(|_| self.failed_starts >= STALL_AFTER)
    }

    pub(super) fn not_before(&self) -> Option<Instant> {
        self.not_before.filter(|at| *at > Instant::now())
    }

    pub(super) fn started(&mut self) {
        (self.has_started, self.failed_starts, self.last_failure) = (true, 0, None);
    }

    /// Records a replica's end; `lifetime` is `None` if it never took calls. Returns whether the cause is new.
    pub(super) fn ended(&mut self, cause: &str, lifetime: Option<Duration>, has_fallback: bool) -> bool {
        if lifetime.is_some_and(|lifetime| lifetime >= STABLE_AFTER) {
            self.setbacks = 0;
        }
        self.not_before = Some(Instant::now() + back_off(self.setbacks, has_fallback));
        self.setbacks += 1;
        if lifetime.is_some() {
            return true;
        }
        self.failed_starts += 1;
        self.last_failure.replace(cause.into()).as_deref() != Some(cause)
    }

    /// Allows a start at once.
    pub(super) fn forgive(&mut self) {
        (self.failed_starts, self.setbacks, self.not_before) = (0, 0, None);
    }
}

/// Nobody waits for a version that has a fallback, so it is tried seldom.
fn back_off(setbacks: u32, has_fallback: bool) -> Duration {
    let doubled = |first: Duration, times: u32| first.saturating_mul(2_u32.saturating_pow(times));
    match setbacks {
        _ if has_fallback => doubled(Duration::from_secs(10), setbacks).min(Duration::from_mins(5)),
        0 => Duration::ZERO,
        _ => doubled(Duration::from_millis(100), setbacks - 1).min(Duration::from_secs(10)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_restart_is_at_once_and_later_ones_double_up_to_a_limit() {
        let waits = [0, 1, 2, 3, 7, 8, 1000].map(|setbacks| back_off(setbacks, false).as_millis());
        assert_eq!(waits, [0, 100, 200, 400, 6400, 10_000, 10_000]);
    }
}
