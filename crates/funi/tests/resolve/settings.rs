//! Labels, annotations and options become typed fields.

use std::time::Duration;

use funi_model::{CallTimeout, Metric, Probe, Retry, ScalingPolicy, SelectPolicy, Step, Workload};

use crate::harness::{Folder, assert_error, function, workload};

fn serving(fields: &str) -> String {
    function("one", &format!("{{image: app, serving: {{{fields}}}}}"))
}

fn openfaas(fields: &str) -> Workload {
    workload(&format!(
        "apiVersion: openfaas.com/v1\nkind: Function\nmetadata: {{name: one}}\nspec: {{image: app, {fields}}}"
    ))
}

fn bounds(workload: &Workload) -> (u32, u32, Option<u64>) {
    (workload.scaling.min, workload.scaling.max, workload.scaling.sleep_after.map(|idle| idle.as_secs()))
}

#[test]
fn the_first_bound_given_wins() {
    let labels = "labels: {com.openfaas.scale.min: 1, com.openfaas.scale.max: 11}";
    let options = "minReplicas: 2, maxReplicas: 12";
    let all = format!(
        "{labels}, scaleOptions: {{{options}, keda: {{scaledObject: {{minReplicaCount: 3, maxReplicaCount: 13}}}}}}"
    );
    for (text, expected) in [
        (serving(""), (0, 10, Some(300))),
        (serving(labels), (1, 11, None)),
        (serving(&format!("{labels}, scaleOptions: {{{options}}}")), (2, 12, None)),
        (serving(&all), (3, 13, None)),
        (serving(&all).replace("{image", "{scaleOptions: {minReplicas: 4}, image"), (4, 13, None)),
        (serving("scaleOptions: {minReplicas: 30}"), (30, 30, None)),
    ] {
        assert_eq!(bounds(&workload(&text)), expected, "{text}");
    }
    assert_error(&serving("scaleOptions: {minReplicas: 3, maxReplicas: 2}"), "are more than the most");
}

#[test]
fn sleep_follows_the_dialect() {
    let cooldown = "scaleOptions: {keda: {cooldownPeriod: 60}}";
    let duration = "com.openfaas.scale.zero-duration: 2s";
    for (workload, expected) in [
        (openfaas(""), (1, 20, None)),
        (openfaas("labels: {com.openfaas.scale.zero: true}"), (1, 20, Some(900))),
        (openfaas(&format!("labels: {{com.openfaas.scale.zero: 'true', {duration}}}")), (1, 20, Some(2))),
        (openfaas("labels: {com.openfaas.scale.min: 2, com.openfaas.scale.factor: 0}"), (2, 2, None)),
        (workload(&serving(cooldown)), (0, 10, Some(60))),
        (workload(&serving(&format!("{cooldown}, labels: {{{duration}}}"))), (0, 10, Some(2))),
        (workload(&serving("labels: {com.openfaas.scale.zero: false}")), (0, 10, None)),
    ] {
        assert_eq!(bounds(&workload), expected, "{:?}", workload.labels);
    }
}

#[test]
fn a_call_has_the_shorter_timeout_and_drains_for_the_longer() {
    let seconds = Duration::from_secs;
    for (variables, call, drain) in [
        ("", CallTimeout::Unset, 30),
        ("exec_timeout: 0", CallTimeout::Off, 30),
        ("exec_timeout: 0, write_timeout: 7", CallTimeout::Write(seconds(7)), 7),
        ("exec_timeout: 5s, write_timeout: 1m", CallTimeout::Exec(seconds(5)), 60),
        ("exec_timeout: 2m, write_timeout: 1m", CallTimeout::Write(seconds(60)), 120),
    ] {
        let timeouts = openfaas(&format!("environment: {{{variables}}}")).timeouts;
        assert_eq!((timeouts.call, timeouts.drain), (call, seconds(drain)), "{variables}");
    }
    let given = workload(&serving("timeout: 5m, params: {max_inflight: 3}"));
    assert_eq!((given.timeouts.wake, given.max_inflight), (seconds(300), Some(3)));
    assert_error(&serving("params: {exec_timeout: 1 day}"), "params.exec_timeout: expected a duration");
}

#[test]
fn every_openfaas_key_has_a_field() {
    let given = openfaas(
        &"labels: {@scale.type: capacity, @scale.target: 2.5, @scale.target-proportion: 0.5, @scale.down.window: 1m},
         annotations: {@health.http.path: /ok, @health.http.initialDelay: 30s, @ready.http.periodSeconds: 2,
           @ready.http.timeoutSeconds: 3, @ready.http.successThreshold: 4, @ready.http.failureThreshold: 5,
           @retry.attempts: 3, @retry.codes: '429, 503', @retry.max_wait: 1s,
           @queue: slow, @serviceaccount: robot, @profile: 'a, b'}"
            .replace('@', "com.openfaas."),
    );
    let seconds = |count| Some(Duration::from_secs(count));
    let scaling = &given.scaling;
    assert_eq!(
        (scaling.metric, scaling.target, scaling.proportion, Some(scaling.down_window)),
        (Metric::Capacity, 2.5, 0.5, seconds(60))
    );
    let path = Some("/ok".to_owned());
    assert_eq!(given.liveness, Probe { path: path.clone(), initial_delay: seconds(30), ..Probe::default() });
    let (success_threshold, failure_threshold) = (Some(4), Some(5));
    let (period, timeout) = (seconds(2), seconds(3));
    assert_eq!(
        given.readiness,
        Probe { path, initial_delay: None, period, timeout, success_threshold, failure_threshold }
    );
    let wait = Duration::from_secs(1);
    assert_eq!(given.retry, Retry { attempts: 3, codes: vec![429, 503], min_wait: wait, max_wait: wait });
    assert_eq!((given.queue.as_deref(), given.service_account.as_deref()), (Some("slow"), Some("robot")));
    assert_eq!(given.profiles, ["a", "b"]);
}

#[test]
fn behavior_takes_kubernetes_defaults_field_by_field() {
    let down = "scaleDown: {selectPolicy: Min, policies: [{type: Percent, value: 50, periodSeconds: 30}]}";
    let keda = format!(
        "scaleOptions: {{keda: {{advanced: {{horizontalPodAutoscalerConfig: {{behavior: {{{down}}}}}}}}}}}"
    );
    let behavior = workload(&serving(&keda)).scaling.behavior.unwrap();
    let policy = |step, seconds| ScalingPolicy { step, period: Duration::from_secs(seconds) };
    assert_eq!(behavior.up.policies, [policy(Step::Pods(4), 15), policy(Step::Percent(100), 15)]);
    assert_eq!(behavior.down.policies, [policy(Step::Percent(50), 30)]);
    assert_eq!((behavior.down.window, behavior.down.select), (Duration::from_mins(5), SelectPolicy::Min));
}

#[test]
fn what_has_no_effect_is_a_warning_that_names_it() {
    for (fields, expected) in [
        ("labels: {com.openfaas.scale.mn: 1}", "did you mean `com.openfaas.scale.min`"),
        (
            "annotations: {com.openfaas.scale.min: 1}",
            "`com.openfaas.scale.min` has no effect: it must be a label",
        ),
        ("states: {a: {type: state.redis}}", "`states` has no effect"),
        ("scaleOptions: {knative: {target: 1}}", "`knative` has no effect"),
    ] {
        let warnings = Folder::of(&serving(fields)).warnings();
        assert!(matches!(&warnings[..], [warning] if warning.contains(expected)), "{warnings:?}");
    }
}
