//! Scaling by hand and by load. The arithmetic has tests of its own.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;

use crate::script;
use crate::support::{Reply, Up, eventually, has_ended, server, shell, test_server};

fn scale(up: &Up, replicas: u32) {
    assert_eq!(
        up.api("POST", "scale-function/f", &json!({"serviceName": "f", "replicas": replicas})).status,
        202
    );
}

/// Runs `work` while four callers call `target` without pause. Each call must succeed.
pub(crate) fn under_load(up: &Up, target: &str, work: impl FnOnce() + std::panic::UnwindSafe) {
    let done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                for _ in (0..30_000).take_while(|_| !done.load(Ordering::Relaxed)) {
                    up.get(target).expect_part(200, "");
                    std::thread::sleep(Duration::from_millis(3));
                }
            });
        }
        let outcome = std::panic::catch_unwind(work);
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn updates_and_scale_changes_under_load_fail_no_call() {
    let up = Up::serving("");
    let version = |number: u32| {
        script(
            "f",
            &format!("return '{number}'"),
            &json!({"scaleOptions": {"minReplicas": 1, "maxReplicas": 1}}),
        )
    };
    up.api("POST", "functions", &version(0));
    under_load(&up, "f", || {
        for number in 1..=20 {
            up.api("PUT", "functions", &version(number));
            eventually("the update", || (up.get("f").text() == number.to_string()).then_some(()));
        }
        for replicas in [3, 1, 0, 4, 2].repeat(4) {
            scale(&up, replicas);
            up.wait_for_replicas("f", replicas.max(1));
        }
    });
}

#[test]
fn scaling_down_takes_idle_replicas_first_and_drains_a_busy_one() {
    let up = Up::serving(&server(
        "f",
        "params: {write_timeout: 5m}, scaleOptions: {minReplicas: 3, maxReplicas: 3}",
    ));
    up.wait_for_replicas("f", 3);
    let held = up.get("f/held");
    scale(&up, 1);
    up.wait_for_replicas("f", 1);
    up.get("f/release");
    held.expect(200, "data: one\n\ndata: two\n\n");

    let pid = up.get("f/pid").text();
    let call = up.request("GET", "/function/f/sleep?1000").start().unwrap();
    up.process.wait_for("f | sleeping");
    scale(&up, 0);
    assert_eq!(up.read("function/f")["replicas"], 0);
    Reply::read(call).unwrap().expect(200, &pid);
    eventually("its end", || has_ended(&pid).then_some(()));
}

fn scaled_on(kind: &str, target: u32) -> String {
    format!(
        "labels: {{com.openfaas.scale.type: {kind}, com.openfaas.scale.target: '{target}', com.openfaas.scale.min: '1', com.openfaas.scale.max: '2'}}"
    )
}

#[test]
fn the_rate_of_calls_scales_up_and_down() {
    let up = Up::serving(&server("f", &scaled_on("rps", 5)));
    under_load(&up, "f", || up.wait_for_replicas("f", 2));
    up.wait_for_replicas("f", 1);
}

#[test]
fn calls_in_flight_scale_up() {
    let up = Up::serving(&server("f", &scaled_on("capacity", 1)));
    let _open = [up.get("f/held"), up.get("f/held")];
    up.wait_for_replicas("f", 2);
}

#[test]
fn a_backlog_scales_up() {
    let up = Up::serving(&server("f", &format!("params: {{max_inflight: 1}}, {}", scaled_on("queue", 3))));
    for _ in 0..6 {
        up.request("POST", "/async-function/f/held").send();
    }
    up.wait_for_replicas("f", 2);
    let inflight = "gateway_invocation_function_invocation_inflight{function_name=\"f.openfaas-fn\"}";
    eventually("a call on each replica", || (up.metric(inflight) == Some(2.0)).then_some(()));
}

#[test]
#[cfg(target_os = "linux")]
fn processor_time_scales_up() {
    let busy = format!("(while :; do sleep 0.01; done) & exec {}", test_server());
    let up = Up::serving(&shell("f", "http", &busy, &scaled_on("cpu", 1)));
    up.wait_for_replicas("f", 2);
    let usage = &up.read("function/f?usage=1")["usage"];
    assert!(usage["totalMemoryBytes"].as_f64().unwrap() > 1e6, "{usage}");
}

#[test]
fn without_settings_one_quick_caller_keeps_one_replica_and_queued_calls_add_more() {
    let up = Up::serving(&server("f", ""));
    let start = std::time::Instant::now();
    while start.elapsed() < std::time::Duration::from_secs(3) {
        assert_eq!(up.get("f").status, 200);
    }
    assert_eq!(up.read("function/f")["replicas"], 1);

    let done = std::sync::atomic::AtomicBool::new(false);
    std::thread::scope(|threads| {
        for _ in 0..32 {
            threads.spawn(|| {
                for _ in (0..800).take_while(|_| !done.load(std::sync::atomic::Ordering::Relaxed)) {
                    assert_eq!(up.get("f/sleep?50").status, 200);
                }
            });
        }
        eventually("more replicas", || (up.read("function/f")["replicas"] != 1).then_some(()));
        done.store(true, std::sync::atomic::Ordering::Relaxed);
    });
}
