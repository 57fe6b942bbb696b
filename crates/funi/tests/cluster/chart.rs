//! What the chart grants, and what it leaves behind.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{
    alone, api, apply, call, get, image, install, kubectl, openfaas, password, sh, shared, try_sh, until,
    wait,
};
use crate::support::{Call, FUNI, Process};

#[test]
#[ignore = "needs a cluster"]
fn the_platform_has_few_rights_and_meets_the_restricted_standard() {
    let _turn = shared();
    let can = |action: &str| {
        try_sh(&format!("kubectl auth can-i --as system:serviceaccount:openfaas:funicular {action}"), "")
            .is_ok()
    };
    assert!(can("patch deployments -n openfaas-fn"));
    for action in [
        "get secrets -n openfaas",
        "list secrets -n kube-system",
        "create deployments -n default",
        "create pods -n openfaas-fn",
        "create pods --subresource exec -n openfaas-fn",
        "create rolebindings -n openfaas-fn",
        "patch namespaces",
    ] {
        assert!(!can(action), "{action}");
    }
    let trial = sh(
        "kubectl label --dry-run=server namespace/openfaas pod-security.kubernetes.io/enforce=restricted 2>&1",
    );
    assert!(!trial.contains("Warning"), "{trial}");
}

#[test]
#[ignore = "needs a cluster"]
fn functions_outlive_the_chart_and_are_served_from_outside_the_cluster_too() {
    let _turn = alone();
    apply(&openfaas("lasting", json!({"handler": "env"})));
    wait("function/lasting", "Healthy");
    let first_password = password();
    install("--set clusterWide=true");
    assert_eq!(password(), first_password);

    assert_eq!(api("POST", "namespace/", &json!({"name": "team"})).status, 202);
    let function =
        json!({"service": "inner", "namespace": "team", "image": image("fixture"), "envProcess": "env"});
    assert_eq!(api("POST", "functions", &function).status, 202);
    call("inner.team").expect_part(200, "OPENFAAS_NAME=inner");
    sh("kubectl annotate namespace/team openfaas-");
    until("the namespace to be dropped", || call("inner.team").status == 404);
    assert_eq!(api("GET", "namespaces", &Value::Null).json(), json!(["openfaas-fn"]));
    sh("kubectl delete namespace/team --wait=false");

    sh("helm uninstall -n openfaas funi --wait");
    assert!(!get("function/lasting").is_null() && !get("deployment/lasting").is_null());
    let state = tempfile::tempdir().unwrap();
    let mut command = Command::new(FUNI);
    command.args(["operator", "--listen", "127.0.0.1:0"]).env("XDG_STATE_HOME", state.path());
    let mut outside = Process::start(command);
    let address = outside.word_after("serving on http://");
    apply(&openfaas("lasting", json!({"handler": "cat"})));
    wait("function/lasting", "Ready");
    let echo = || Call::new(&address, "POST", "/function/lasting").body("again").send().text();
    until("the edit to go live", || echo() == "again");
    Call::new(&address, "POST", "/async-function/lasting").send().expect_part(503, "--nats");
    outside.signal(nix::sys::signal::SIGTERM);
    assert!(outside.exit().success());
    assert!(!sh("kubectl get -n openfaas leases").contains("outside"));

    install("");
    call("lasting").expect(200, "");
    kubectl("delete function/lasting");
}
