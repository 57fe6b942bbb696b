//! How many replicas a function should have: arithmetic on what was observed, with no clock and no I/O.

use std::collections::VecDeque;
use std::time::Duration;

use funi_model::{Behavior, Scaling, ScalingRules, SelectPolicy, Step};
use tokio::time::Instant;

/// Load is averaged over this, so that one odd second moves nothing.
const SMOOTHING: Duration = Duration::from_secs(5);
/// How long a count that someone else has set is not lowered.
const RESPECT: Duration = Duration::from_mins(1);
/// Kubernetes leaves the count alone while the load is this close to the target.
const TOLERANCE: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub(super) struct Observation {
    pub(super) at: Instant,
    /// At least one: a sleeping function is woken by a call, not by the autoscaler.
    pub(super) replicas: u32,
    /// In the unit of the function's metric, over all replicas.
    pub(super) load: f64,
    /// The replicas that its scalers ask for.
    pub(super) demand: f64,
    pub(super) idle: Duration,
}

#[derive(Debug, Default)]
pub(super) struct Scaler {
    loads: History<f64>,
    recommended: History<u32>,
    changes: History<i64>,
    decided: Option<u32>,
    respect_until: Option<Instant>,
}

impl Scaler {
    pub(super) fn decide(&mut self, scaling: &Scaling, seen: Observation) -> u32 {
        if scaling.sleep_after.is_some_and(|limit| seen.idle >= limit && !seen.idle.is_zero()) {
            return 0;
        }
        if scaling.min == scaling.max {
            return seen.replicas;
        }
        let least = scaling.min.max(1);
        if seen.replicas != self.decided.unwrap_or(least) {
            self.respect_until = Some(seen.at + RESPECT);
        }

        self.loads.record(seen.at, seen.load, SMOOTHING);
        let (sum, count) =
            self.loads.within(SMOOTHING).fold((0.0, 0.0), |(sum, count), load| (sum + load, count + 1.0));
        let needed = seen.demand.max(sum / count / (scaling.target * scaling.proportion));
        let wanted = match &scaling.behavior {
            None => {
                self.recommended.record(seen.at, round_up(needed), scaling.down_window);
                self.recommended.within(scaling.down_window).max().unwrap_or(least)
            }
            Some(behavior) => self.follow(behavior, scaling.down_window, needed, seen),
        };
        let mut count = wanted.min(scaling.max).max(least);
        if self.respect_until.is_some_and(|until| seen.at < until) {
            count = count.max(seen.replicas);
        }

        let policies = scaling
            .behavior
            .iter()
            .flat_map(|behavior| behavior.up.policies.iter().chain(&behavior.down.policies));
        let longest_period = policies.map(|policy| policy.period).max().unwrap_or_default();
        self.changes.record(seen.at, i64::from(count) - i64::from(seen.replicas), longest_period);
        *self.decided.insert(count)
    }

    /// The algorithm of Kubernetes's horizontal pod autoscaler.
    fn follow(&mut self, behavior: &Behavior, down_window: Duration, needed: f64, seen: Observation) -> u32 {
        let current = seen.replicas;
        let close_enough = (needed / f64::from(current) - 1.0).abs() <= TOLERANCE;
        let recommended = if close_enough { current } else { round_up(needed) };
        let down_window = down_window.max(behavior.down.window);
        self.recommended.record(seen.at, recommended, down_window.max(behavior.up.window));
        let lowest = self.recommended.within(behavior.up.window).min().unwrap_or(recommended);
        let highest = self.recommended.within(down_window).max().unwrap_or(recommended);

        let wanted = current.clamp(lowest, highest);
        if wanted > current {
            wanted.min(current.saturating_add(self.allowance(&behavior.up, 1, seen)))
        } else {
            wanted.max(current.saturating_sub(self.allowance(&behavior.down, -1, seen)))
        }
    }

    /// How many replicas the policies still allow to be added (`direction` 1) or removed (-1).
    fn allowance(&self, rules: &ScalingRules, direction: i64, seen: Observation) -> u32 {
        let allowances = rules.policies.iter().map(|policy| {
            let changed: i64 = self.changes.since(seen.at, policy.period).sum();
            let at_start = (i64::from(seen.replicas) - changed).max(0);
            let step = match policy.step {
                Step::Pods(pods) => i64::from(pods),
                Step::Percent(percent) => (at_start * i64::from(percent) + 99) / 100,
            };
            u32::try_from((step - changed * direction).max(0)).unwrap_or(u32::MAX)
        });
        match rules.select {
            SelectPolicy::Max => allowances.max(),
            SelectPolicy::Min => allowances.min(),
            SelectPolicy::Disabled => None,
        }
        .unwrap_or(0)
    }
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
fn round_up(replicas: f64) -> u32 {
    // A quotient such as 63 / (100 × 0.07) must not gain a replica from its last bit.
    (replicas - 1e-9).ceil() as u32
}

/// Timed values, oldest first. The newest is inside every window, however short.
#[derive(Debug, Default)]
struct History<T>(VecDeque<(Instant, T)>);

impl<T: Copy> History<T> {
    fn record(&mut self, now: Instant, value: T, keep: Duration) {
        while self.0.pop_front_if(|(at, _)| now - *at >= keep).is_some() {}
        self.0.push_back((now, value));
    }

    fn since(&self, now: Instant, window: Duration) -> impl Iterator<Item = T> {
        self.0
            .iter()
            .rev()
            .take_while(move |(at, _)| *at == now || now - *at < window)
            .map(|(_, value)| *value)
    }

    fn within(&self, window: Duration) -> impl Iterator<Item = T> {
        self.0.back().into_iter().flat_map(move |(newest, _)| self.since(*newest, window))
    }
}

#[cfg(test)]
mod tests;
