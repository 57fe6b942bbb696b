//! How many replicas a function has.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct Scaling {
    /// The fewest replicas while awake. Zero means that the function starts asleep.
    pub min: u32,
    /// The most replicas. It is at least `min`, and at least 1.
    pub max: u32,
    /// The idle time after which all replicas stop, whatever `min` is. With `None` the function never sleeps.
    pub sleep_after: Option<Duration>,
    pub metric: Metric,
    /// The load that one replica should carry, in the metric's unit.
    pub target: f64,
    /// The share of `target` to aim for.
    pub proportion: f64,
    /// Replicas never fall below the highest count wanted in this window.
    pub down_window: Duration,
    pub behavior: Option<Behavior>,
}

impl Default for Scaling {
    fn default() -> Self {
        Self {
            min: 0,
            max: 10,
            sleep_after: Some(Duration::from_mins(5)),
            metric: Metric::Automatic,
            target: 50.0,
            proportion: 0.9,
            down_window: Duration::ZERO,
            behavior: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// The function sets no type and no target. It gets more replicas while calls queue and cores are free.
    Automatic,
    /// Calls completed each second.
    Rps,
    /// Calls in flight.
    Capacity,
    /// Millicores.
    Cpu,
    /// Queued calls.
    Queue,
}

/// Kubernetes's `behavior` of a horizontal pod autoscaler, with its defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Behavior {
    pub up: ScalingRules,
    pub down: ScalingRules,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScalingRules {
    pub window: Duration,
    pub select: SelectPolicy,
    pub policies: Vec<ScalingPolicy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SelectPolicy {
    Max,
    Min,
    Disabled,
}

/// The largest change allowed in one period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScalingPolicy {
    pub step: Step,
    pub period: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Pods(u32),
    Percent(u32),
}
