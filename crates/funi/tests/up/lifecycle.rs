//! Waking, sleeping, crashing and stopping.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;

use crate::support::{
    Package, Reply, Up, eventually, function, has_ended, server, shell, starlark, test_server,
};

#[test]
fn a_call_waits_for_a_slow_start() {
    let up = Up::serving(&server("f", "params: {START_DELAY_MS: 700, MESSAGE: up}"));
    up.get("f").expect(200, "up");
}

#[test]
fn a_function_that_never_listens_is_a_503() {
    let up = Up::serving(&shell("f", "http", "sleep 300", "timeout: 1s"));
    up.get("f").expect(503, "function f was not ready within 1s (serving.timeout)\n");
}

#[test]
fn a_missing_program_stalls_its_function_alone() {
    let up = Up::serving(&[function("f", "process: {command: [no-such-program]}"), server("g", "")].concat());
    up.get("f").expect_part(502, "there is no program `no-such-program` on PATH");
    assert_eq!(up.get("g").status, 200);
}

#[test]
fn an_idle_function_sleeps_and_wakes_again_but_a_busy_one_does_not() {
    let up = Up::serving(&server("f", "scaleOptions: {keda: {cooldownPeriod: 1}}"));
    let first = up.get("f/pid").text();
    up.get("f/sleep?3000").expect(200, &first);
    eventually("sleep", || has_ended(&first).then_some(()));
    let second = up.get("f/pid");
    assert!(second.status == 200 && second.text() != first);
}

#[test]
fn a_replica_that_ends_is_replaced_whatever_its_exit_status() {
    let up = Up::serving(&server("f", "params: {MESSAGE: up}"));
    for status in [0, 1, 1, 1] {
        assert_eq!(up.get(&format!("f/exit?{status}")).status, 502);
        up.get("f").expect(200, "up");
    }
}

#[test]
fn a_replica_that_fails_its_health_check_is_replaced() {
    let annotations = "com.openfaas.health.http.path: /_/health, com.openfaas.health.http.periodSeconds: '1', \
                       com.openfaas.health.http.failureThreshold: '1'";
    let up = Up::serving(&server("f", &format!("annotations: {{{annotations}}}")));
    let first = up.get("f/pid").text();
    up.get("f/sicken");
    up.process.wait_for("it failed its health check at /_/health");
    assert_ne!(up.get("f/pid").text(), first);
}

#[test]
fn slow_calls_go_to_different_replicas() {
    let up = Up::serving(&server(
        "f",
        "params: {max_inflight: 1}, scaleOptions: {minReplicas: 5, maxReplicas: 5}",
    ));
    up.wait_for_replicas("f", 5);
    let calls = [(); 5].map(|()| up.request("GET", "/function/f/sleep?1000").start().unwrap());
    assert_eq!(BTreeSet::from(calls.map(|call| Reply::read(call).unwrap().text())).len(), 5);
}

#[test]
fn a_signal_lets_open_calls_finish() {
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let mut up = Up::serving(&server("f", "params: {write_timeout: 10m}"));
        let pid = up.get("f/pid").text();
        let call = up.request("GET", "/function/f/sleep?700").start().unwrap();
        up.process.wait_for("f | sleeping");
        up.process.signal(signal);
        Reply::read(call).unwrap().expect(200, &pid);
        assert!(up.process.exit().success() && has_ended(&pid));
    }
}

#[test]
fn a_second_signal_stops_at_once() {
    let mut up = Up::serving(&server("f", "params: {write_timeout: 10m}"));
    let (pid, reply) = (up.get("f/pid").text(), up.get("f/held"));
    up.process.signal(Signal::SIGINT);
    up.process.wait_for("again");
    up.process.signal(Signal::SIGINT);
    up.process.exit();
    assert!(reply.was_cut());
    eventually("the replica's end", || has_ended(&pid).then_some(()));
}

#[test]
fn nothing_is_left_after_sigkill() {
    let mut up = Up::serving(
        &[
            shell("wrapped", "http", &format!("trap '' TERM; {}; true", test_server()), ""),
            shell("forked", "streaming", "sleep 300 & echo $!; wait", ""),
            starlark("script", "def handle(request):\n  return ctx.environment['FUNI_SECRETS']", ""),
        ]
        .concat(),
    );
    let mut open = up.get("forked");
    let mut pids =
        vec![up.get("wrapped/pid").text(), String::from_utf8(open.chunk().unwrap().unwrap()).unwrap()];
    let secrets = std::path::PathBuf::from(up.get("script").text());
    let children =
        std::process::Command::new("pgrep").args(["-P", &up.process.id().to_string()]).output().unwrap();
    pids.extend(String::from_utf8(children.stdout).unwrap().lines().map(str::to_owned));
    assert!(pids.len() >= 6 && secrets.exists(), "{pids:?}");

    up.process.signal(Signal::SIGKILL);
    up.process.exit();
    eventually("no orphans", || (pids.iter().all(|pid| has_ended(pid)) && !secrets.exists()).then_some(()));
}

#[test]
fn a_taken_address_or_state_folder_is_named() {
    let up = Up::serving(&server("f", ""));
    let complaint = |package: &Package, address: &str| {
        let output = package.funi().args(["up", "--listen", address]).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(complaint(&up.package, "127.0.0.1:0").contains("another `funi up` is using the state folder"));
    assert!(complaint(&Package::new(""), &up.address).contains(&format!("cannot listen on {}", up.address)));
}
