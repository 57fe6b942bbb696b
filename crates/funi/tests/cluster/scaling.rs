//! Scaling with two gateways.

use std::thread::{scope, sleep};
use std::time::Duration;

use serde_json::json;

use crate::harness::{
    GATEWAY, api, apply, call, gateways, kubectl, pods, replicas, server, shared, under_load, until, wait,
};
use crate::support::Call;

#[test]
#[ignore = "needs a cluster"]
fn a_function_that_is_busy_on_the_follower_stays_awake_and_then_sleeps() {
    let _turn = shared();
    let labels = json!({"com.openfaas.scale.min": "0", "com.openfaas.scale.zero-duration": "3s"});
    let annotations = json!({"com.openfaas.ready.http.periodSeconds": "60"});
    apply(&server("napper", json!({"labels": labels, "annotations": annotations})));
    wait("function/napper", "Ready");
    let follower = &gateways()[1].1;
    assert_eq!(Call::new(follower, "GET", "/function/napper/sleep?10000").send().status, 200);
    assert_eq!(
        kubectl("get deployment/napper -o jsonpath={.metadata.generation}"),
        "2",
        "it was scaled but once"
    );
    until("it to sleep", || replicas("napper") == 0);
    assert_eq!(call("napper").status, 200);
    kubectl("delete function/napper");
}

#[test]
#[ignore = "needs a cluster"]
fn load_is_summed_over_gateways_and_scaling_down_fails_no_call() {
    let _turn = shared();
    let labels = json!({
        "com.openfaas.scale.type": "capacity",
        "com.openfaas.scale.target": "5",
        "com.openfaas.scale.target-proportion": "1",
    });
    apply(&server("summed", json!({"labels": labels})));
    wait("function/summed", "Healthy");
    let gateways = gateways();
    under_load(&gateways[1].1, "summed/sleep?700", || {
        sleep(Duration::from_secs(6));
        assert_eq!(replicas("summed"), 1);
        under_load(&gateways[0].1, "summed/sleep?700", || {
            until("a second replica", || {
                kubectl("get function/summed -o jsonpath={.status.availableReplicas}") == "2"
            });
        });
        until("one replica", || pods("summed") == 1);
    });
    kubectl("delete function/summed");
}

#[test]
#[ignore = "needs a cluster"]
fn a_rolling_update_fails_no_call() {
    let _turn = shared();
    let version = |message| {
        server(
            "rolled",
            json!({"environment": {"MESSAGE": message}, "labels": {"com.openfaas.scale.max": "2"}}),
        )
    };
    apply(&version("one"));
    wait("function/rolled", "Ready");
    assert_eq!(api("POST", "scale-function/rolled", &json!({"replicas": 2})).status, 202);
    under_load(GATEWAY, "rolled/sleep?50", || {
        apply(&version("two"));
        wait("function/rolled", "Ready");
        kubectl("rollout status deployment/rolled --timeout 90s");
        until("the old pods to go", || pods("rolled") == 2);
    });
    call("rolled").expect(200, "two");
    kubectl("delete function/rolled");
}

#[test]
#[ignore = "needs a cluster"]
fn a_call_that_a_full_replica_refuses_waits_for_its_turn() {
    let _turn = shared();
    apply(&server(
        "narrow",
        json!({"environment": {"max_inflight": "1"}, "labels": {"com.openfaas.scale.max": "1"}}),
    ));
    wait("function/narrow", "Healthy");
    scope(|scope| {
        for (_, address) in gateways() {
            scope.spawn(move || {
                assert_eq!(
                    Call::new(&address, "POST", "/function/narrow/sleep?1500").body("x").send().status,
                    200
                );
            });
        }
    });
    kubectl("delete function/narrow");
}
