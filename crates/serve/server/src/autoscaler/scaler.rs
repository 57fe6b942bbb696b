//! How many replicas a function should have: arithmetic on what was observed, with no clock and no I/O.

use std::collections::VecDeque;
use std::time::Duration;

use funi_model::{Behavior, Scaling, ScalingRules, SelectPolicy, Step};
use tokio::time::Instant;

use super::automatic::Pressure;

/// The load is averaged over this time, so that one unusual second changes nothing.
const SMOOTHING: Duration = Duration::from_secs(5);
/// A number of replicas that someone else has set is not lowered for this long.
const MANUAL_HOLD: Duration = Duration::from_mins(1);
/// Kubernetes leaves the count alone while the load is this close to the target.
const TOLERANCE: f64 = 0.1;

/// How long automatic scaling waits after a change, so that it sees the effect before it adds more replicas.
const SETTLING: Duration = Duration::from_secs(3);
/// Automatic scaling keeps replicas for at least this long after they were last needed.
const AUTOMATIC_DOWN_WINDOW: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub(super) enum Load {
    /// The load over all replicas, in the unit of the function's metric.
    Measured(f64),
    Automatic(Pressure),
    /// The function's metric could not be read. The function may still go to sleep.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Observation {
    pub(super) at: Instant,
    /// The present number of replicas. It is at least one, because only a call or an event wakes a sleeping function.
    pub(super) replicas: u32,
    pub(super) load: Load,
    /// The replicas that the function's KEDA scalers ask for.
    pub(super) demand: f64,
    pub(super) idle: Duration,
}

#[derive(Debug, Default)]
pub(super) struct Scaler {
    loads: History<f64>,
    recommended: History<u32>,
    changes: History<i64>,
    decided: Option<u32>,
    hold_until: Option<Instant>,
    last_change: Option<Instant>,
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
            self.hold_until = Some(seen.at + MANUAL_HOLD);
        }

        let (needed, down_window) = match seen.load {
            Load::Unknown => return *self.decided.insert(seen.replicas),
            Load::Measured(load) => {
                (self.smooth(seen.at, load) / (scaling.target * scaling.proportion), scaling.down_window)
            }
            Load::Automatic(pressure) => {
                let has_settled = self.last_change.is_none_or(|changed| seen.at - changed >= SETTLING);
                let ceiling =
                    if has_settled { pressure.ceiling(seen.replicas) } else { seen.replicas.into() };
                // The mean lags behind a load that has fallen, so only the present load can justify more replicas.
                let ceiling = ceiling.min(pressure.wanted().max(seen.replicas.into()));
                (
                    self.smooth(seen.at, pressure.wanted()).min(ceiling),
                    scaling.down_window.max(AUTOMATIC_DOWN_WINDOW),
                )
            }
        };
        let needed = needed.max(seen.demand);
        let wanted = match &scaling.behavior {
            None => {
                self.recommended.record(seen.at, round_up(needed), down_window);
                self.recommended.within(down_window).max().unwrap_or(least)
            }
            Some(behavior) => self.follow(behavior, down_window, needed, seen),
        };
        let mut count = wanted.min(scaling.max).max(least);
        if self.hold_until.is_some_and(|until| seen.at < until) {
            count = count.max(seen.replicas);
        }

        let policies = scaling
            .behavior
            .iter()
            .flat_map(|behavior| behavior.up.policies.iter().chain(&behavior.down.policies));
        let longest_period = policies.map(|policy| policy.period).max().unwrap_or_default();
        self.changes.record(seen.at, i64::from(count) - i64::from(seen.replicas), longest_period);
        if count != seen.replicas {
            self.last_change = Some(seen.at);
        }
        *self.decided.insert(count)
    }

    /// Records a load, and returns the mean of the recent ones.
    fn smooth(&mut self, now: Instant, load: f64) -> f64 {
        self.loads.record(now, load, SMOOTHING);
        let (sum, count) =
            self.loads.within(SMOOTHING).fold((0.0, 0.0), |(sum, count), load| (sum + load, count + 1.0));
        sum / count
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

/// Values with their times, oldest first. The newest value lies inside every window, however short that is.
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
