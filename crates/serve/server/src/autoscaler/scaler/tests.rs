use funi_backend::{Activity, Cores};
use funi_model::ScalingPolicy;

use super::*;
use crate::autoscaler::cpu::Reading;

const SECOND: Duration = Duration::from_secs(1);

/// A function whose replicas follow the scaler at once.
struct Simulation {
    scaling: Scaling,
    scaler: Scaler,
    now: Instant,
    replicas: u32,
    idle: Duration,
}

impl Simulation {
    fn new(replicas: u32, adjust: impl FnOnce(&mut Scaling)) -> Self {
        let mut scaling = Scaling {
            min: 1,
            max: 100,
            metric: funi_model::Metric::Rps,
            target: 1.0,
            proportion: 1.0,
            sleep_after: None,
            ..Scaling::default()
        };
        adjust(&mut scaling);
        let scaler = Scaler { decided: Some(replicas), ..Scaler::default() };
        Self { scaling, scaler, now: Instant::now(), replicas, idle: Duration::ZERO }
    }

    /// The count after `seconds` more of this load.
    fn run(&mut self, load: f64, seconds: u32) -> u32 {
        for _ in 0..seconds {
            self.now += SECOND;
            self.idle = if load > 0.0 { Duration::ZERO } else { self.idle + SECOND };
            let load = Load::Measured(load);
            let seen =
                Observation { at: self.now, replicas: self.replicas, load, demand: 0.0, idle: self.idle };
            self.replicas = self.scaler.decide(&self.scaling, seen);
        }
        self.replicas
    }
}

fn rules(window: u32, select: SelectPolicy, steps: &[Step]) -> ScalingRules {
    let policies = steps.iter().map(|&step| ScalingPolicy { step, period: 15 * SECOND }).collect();
    ScalingRules { window: window * SECOND, select, policies }
}

fn with_behavior(replicas: u32, adjust: impl FnOnce(&mut Behavior)) -> Simulation {
    let mut behavior = Behavior {
        up: rules(0, SelectPolicy::Max, &[Step::Pods(4), Step::Percent(100)]),
        down: rules(300, SelectPolicy::Max, &[Step::Percent(100)]),
    };
    adjust(&mut behavior);
    Simulation::new(replicas, |scaling| scaling.behavior = Some(behavior))
}

#[test]
fn replicas_are_the_load_over_the_share_of_the_target_within_bounds() {
    for (load, proportion, expected) in
        [(90.0, 0.7, 2), (70.0, 0.7, 1), (21.0, 0.07, 3), (0.0, 0.9, 1), (1e12, 0.9, 5)]
    {
        let mut function = Simulation::new(1, |scaling| {
            (scaling.target, scaling.proportion, scaling.max) = (100.0, proportion, 5);
        });
        assert_eq!(function.run(load, 10), expected, "load {load}");
    }
}

#[test]
fn equal_bounds_turn_scaling_off_but_not_sleep() {
    let mut function = Simulation::new(2, |scaling| {
        (scaling.min, scaling.max, scaling.sleep_after) = (2, 2, Some(60 * SECOND));
    });
    assert_eq!([function.run(50.0, 10), function.run(0.0, 59), function.run(0.0, 1)], [2, 2, 0]);
}

#[test]
fn only_idleness_reaches_zero() {
    let mut function =
        Simulation::new(1, |scaling| (scaling.min, scaling.sleep_after) = (0, Some(60 * SECOND)));
    assert_eq!([function.run(0.001, 600), function.run(0.0, 60)], [1, 0]);
}

#[test]
fn the_down_window_keeps_its_highest_count() {
    let mut function = Simulation::new(1, |scaling| scaling.down_window = 120 * SECOND);
    assert_eq!([function.run(8.0, 10), function.run(1.0, 119), function.run(1.0, 6)], [8, 8, 1]);
}

#[test]
fn a_count_set_by_hand_stands_for_a_minute_unless_more_are_needed() {
    let mut function = Simulation::new(1, |_| {});
    function.replicas = 4;
    assert_eq!([function.run(1.0, 30), function.run(6.0, 10), function.run(1.0, 30)], [4, 6, 1]);
}

#[test]
fn the_default_behavior_scales_up_in_steps() {
    let mut function = with_behavior(1, |_| {});
    assert_eq!([(); 4].map(|()| function.run(30.0, 15)), [5, 10, 20, 30]);
}

#[test]
fn a_percent_policy_scales_down_in_steps() {
    let mut function =
        with_behavior(10, |behavior| behavior.down = rules(0, SelectPolicy::Max, &[Step::Percent(50)]));
    assert_eq!([(); 3].map(|()| function.run(1.0, 15)), [5, 2, 1]);
}

#[test]
fn select_policy_takes_the_smaller_step_or_none() {
    let mut cautious = with_behavior(1, |behavior| behavior.up.select = SelectPolicy::Min);
    assert_eq!([(); 4].map(|()| cautious.run(30.0, 15)), [2, 4, 8, 12]);
    let mut fixed = with_behavior(10, |behavior| behavior.down.select = SelectPolicy::Disabled);
    assert_eq!(fixed.run(1.0, 1000), 10);
}

#[test]
fn stabilization_windows_ignore_short_changes() {
    let mut function = with_behavior(3, |behavior| behavior.up.window = 60 * SECOND);
    assert_eq!(
        [function.run(3.0, 60), function.run(9.0, 30), function.run(1.0, 290), function.run(1.0, 20)],
        [3, 3, 3, 1]
    );
}

#[test]
fn load_near_the_target_changes_nothing() {
    assert_eq!(with_behavior(10, |_| {}).run(10.9, 600), 10);
}

#[test]
fn an_unknown_load_changes_nothing_but_lets_the_function_sleep() {
    let mut function = Simulation::new(6, |scaling| scaling.sleep_after = Some(60 * SECOND));
    let mut decide = |idle| {
        let seen = Observation { at: function.now, replicas: 6, load: Load::Unknown, demand: 0.0, idle };
        function.scaler.decide(&function.scaling, seen)
    };
    assert_eq!([decide(Duration::ZERO), decide(60 * SECOND)], [6, 0]);
}

impl Simulation {
    /// Automatic scaling for `seconds`, while each of `callers` sends its next call as soon as the last has ended. A
    /// replica that has calls uses `busy` millicores. Without `cores`, the function is on a cluster with no metrics.
    fn call(&mut self, callers: f64, busy: f64, cores: Option<f64>, seconds: u32) -> u32 {
        for _ in 0..seconds {
            self.now += SECOND;
            let used = cores.map(|total| (f64::from(self.replicas).min(callers) * busy).min(total * 1000.0));
            let cores = cores.zip(used).map(|(total, used)| Cores { total, idle: total - used / 1000.0 });
            let mut pressure =
                Pressure::of(&Activity { concurrency: callers, time: callers, ..Activity::default() }, None);
            pressure.reading = Some(Reading { millicores: used, cores });
            let load = Load::Automatic(pressure);
            let seen = Observation {
                at: self.now,
                replicas: self.replicas,
                load,
                demand: 0.0,
                idle: Duration::ZERO,
            };
            self.replicas = self.scaler.decide(&self.scaling, seen);
        }
        self.replicas
    }
}

#[test]
fn automatic_scaling_adds_replicas_while_calls_queue_and_cores_are_free() {
    for (callers, busy, cores, replicas) in [
        (1.0, 1000.0, Some(8.0), 1),
        (2.0, 1000.0, Some(8.0), 2),
        (32.0, 1000.0, Some(1.0), 1),
        (32.0, 1000.0, Some(2.0), 2),
        (32.0, 1000.0, Some(16.0), 16),
        // One process with many threads fills the machine by itself.
        (32.0, 2000.0, Some(2.0), 1),
        (3.0, 10.0, Some(2.0), 1),
        (32.0, 10.0, Some(2.0), 8),
        (32.0, 1000.0, None, 8),
    ] {
        assert_eq!(
            Simulation::new(1, |_| {}).call(callers, busy, cores, 60),
            replicas,
            "{callers} {busy} {cores:?}"
        );
    }
}

#[test]
fn automatic_scaling_keeps_its_replicas_over_a_pause_and_not_for_open_streams() {
    let mut function = Simulation::new(1, |_| {});
    assert_eq!(function.call(32.0, 1000.0, Some(2.0), 10), 2);
    assert_eq!(function.call(1.0, 1000.0, Some(2.0), 20), 2);
    assert_eq!(function.call(1.0, 1000.0, Some(2.0), 20), 1);
    let streams = Activity { concurrency: 200.0, ..Activity::default() };
    assert!(Pressure::of(&streams, None).wanted() <= 1.0);
}
