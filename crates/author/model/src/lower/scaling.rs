//! Settles replica bounds, sleep and autoscaling from `scaleOptions`, `keda` and labels.

use std::time::Duration;

use super::settings::Settings;
use super::{Defaults, seconds_at};
use crate::report::Problem;
use crate::tree::Value;
use crate::tree::shape::{COUNT, POSITIVE, Shape};
use crate::workload::{Behavior, Metric, Scaling, ScalingPolicy, ScalingRules, SelectPolicy, Step};

/// A field of KEDA's scaled object, wherever under `keda` it stands.
pub(super) fn keda<'a>(spec: &'a Value, path: &str) -> Option<&'a Value> {
    let keda = spec.at("serving.scaleOptions.keda")?;
    let holders = [keda.get("scaledObject"), keda.get("httpScaledObject"), Some(keda)];
    holders.into_iter().flatten().find_map(|holder| holder.at(path))
}

pub(super) fn lower(spec: &Value, defaults: Defaults, settings: &mut Settings<'_>) -> Scaling {
    let default = Scaling::default();
    let (min, max) = bounds(spec, defaults, settings);
    let pending = keda(spec, "targetPendingRequests").and_then(Value::count).map(f64::from);
    let above_zero =
        |text: &str| text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    let target = settings.parse(settings.label("scale.target"), "a number above 0", above_zero);
    let share = |text: &str| above_zero(text).filter(|share| *share <= 1.0);
    let proportion =
        settings.parse(settings.label("scale.target-proportion"), "a number above 0, up to 1", share);
    Scaling {
        min,
        max,
        sleep_after: sleep_after(spec, min, defaults, settings),
        metric: (metric(settings).or(pending.map(|_| Metric::Capacity)))
            // OpenFaaS measures calls per second when a function gives a target without a type.
            .or(target.or(proportion).map(|_| Metric::Rps))
            .unwrap_or(default.metric),
        target: target.or(pending).unwrap_or(default.target),
        proportion: proportion.or(pending.map(|_| 1.0)).unwrap_or(default.proportion),
        down_window: settings.duration(settings.label("scale.down.window")).unwrap_or(default.down_window),
        behavior: keda(spec, "advanced.horizontalPodAutoscalerConfig.behavior").map(behavior),
    }
}

fn bounds(spec: &Value, defaults: Defaults, settings: &mut Settings<'_>) -> (u32, u32) {
    let mut bound = |count, option, label, shape| {
        let label = settings.conform(settings.label(label), shape);
        keda(spec, count).or_else(|| spec.at("serving.scaleOptions")?.get(option)).cloned().or(label)
    };
    let least = bound("minReplicaCount", "minReplicas", "scale.min", COUNT);
    let most = bound("maxReplicaCount", "maxReplicas", "scale.max", POSITIVE);
    let (default_min, default_max) = if defaults == Defaults::OpenFaas { (1, 20) } else { (0, 10) };
    let min = least.as_ref().and_then(Value::count).unwrap_or(default_min);
    let max = most.as_ref().and_then(Value::count).unwrap_or(default_max.max(min));
    if let Some((least, most)) = least.zip(most).filter(|_| min > max) {
        let message = format!("the fewest replicas, {min}, are more than the most, {max}");
        settings.problems.add(Problem::error(&least, message).label(&most, "the most"));
    }

    let factor = settings.label("scale.factor");
    match factor.zip(settings.count(factor, Shape::Integer(0, 100))) {
        Some((_, 0)) => return (min, min.max(1)),
        Some((factor, _)) => {
            settings.problems.add(Problem::unsupported(factor, "replicas follow the load, not alerts"));
        }
        None => {}
    }
    (min, max)
}

/// A function sleeps if its label asks for that, or if it may have no replicas and no label forbids it.
fn sleep_after(spec: &Value, min: u32, defaults: Defaults, settings: &mut Settings<'_>) -> Option<Duration> {
    let asked = settings.conform(settings.label("scale.zero"), Shape::Flag).map(|zero| zero.is_true());
    let label = settings.label("scale.zero-duration");
    let idle = settings.duration(label);
    if !asked.unwrap_or(min == 0) {
        if let Some(label) = label.filter(|_| settings.label("scale.zero").is_none()) {
            let problem = Problem::unsupported(label, "the function never sleeps");
            settings.problems.add(problem.help("add the label `com.openfaas.scale.zero: \"true\"`"));
        }
        return None;
    }
    let cooldown = keda(spec, "cooldownPeriod")
        .and_then(Value::count)
        .map(|seconds| Duration::from_secs(seconds.into()));
    Some(idle.or(cooldown).unwrap_or(Duration::from_mins(if defaults == Defaults::OpenFaas {
        15
    } else {
        5
    })))
}

fn metric(settings: &mut Settings<'_>) -> Option<Metric> {
    const METRICS: [(&str, Metric); 4] = [
        ("rps", Metric::Rps),
        ("capacity", Metric::Capacity),
        ("cpu", Metric::Cpu),
        ("queue", Metric::Queue),
    ];
    let label = settings.label("scale.type")?;
    let name = label.text()?;
    let metric = METRICS.iter().find(|metric| metric.0 == name).map(|metric| metric.1);
    if metric.is_none() {
        let problem = Problem::unsupported(label, "there are no custom scaling rules")
            .help("the types are `rps`, `capacity`, `cpu` and `queue`");
        settings.problems.add(problem.suggest(name, METRICS.map(|metric| metric.0)));
    }
    metric
}

fn behavior(given: &Value) -> Behavior {
    let rules = |key, window, steps: &[Step]| {
        let given = given.get(key);
        let select = match given.and_then(|given| given.text_at("selectPolicy")) {
            Some("Min") => SelectPolicy::Min,
            Some("Disabled") => SelectPolicy::Disabled,
            _ => SelectPolicy::Max,
        };
        let mut policies: Vec<_> =
            given.iter().flat_map(|given| given.items_at("policies")).filter_map(policy).collect();
        if policies.is_empty() {
            policies
                .extend(steps.iter().map(|&step| ScalingPolicy { step, period: Duration::from_secs(15) }));
        }
        let window =
            given.and_then(|given| seconds_at(given, "stabilizationWindowSeconds")).unwrap_or(window);
        ScalingRules { window, select, policies }
    };
    Behavior {
        up: rules("scaleUp", Duration::ZERO, &[Step::Pods(4), Step::Percent(100)]),
        down: rules("scaleDown", Duration::from_mins(5), &[Step::Percent(100)]),
    }
}

fn policy(given: &Value) -> Option<ScalingPolicy> {
    let step = if given.text_at("type")? == "Pods" { Step::Pods } else { Step::Percent };
    Some(ScalingPolicy { step: step(given.count_at("value")?), period: seconds_at(given, "periodSeconds")? })
}
