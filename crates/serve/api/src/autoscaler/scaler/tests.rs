use funi_model::ScalingPolicy;

use super::*;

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
