//! The REST API over the cluster's objects.

use serde_json::{Value, json};

use crate::harness::{
    GATEWAY, api, apply, call, get, image, kubectl, pods, replicas, resource, shared, until, wait,
};
use crate::support::Call;

#[test]
#[ignore = "needs a cluster"]
fn the_api_makes_function_resources_and_secrets() {
    let _turn = shared();
    assert_eq!(Call::new(GATEWAY, "GET", "/system/functions").send().status, 401);
    assert_eq!(api("GET", "namespaces", &Value::Null).json(), json!(["openfaas-fn"]));
    let secret = |value| json!({"name": "token", "value": value});
    let function = json!({"service": "rest", "image": image("fixture"), "envProcess": "cat /var/openfaas/secrets/token", "secrets": ["token"]});
    assert_eq!(api("POST", "functions", &function).status, 400);
    assert_eq!([(); 2].map(|()| api("POST", "secrets", &secret("one")).status), [202, 409]);
    assert_eq!(
        ["PUT", "POST", "POST"].map(|method| api(method, "functions", &function).status),
        [404, 202, 409]
    );
    assert_eq!(get("function/rest")["spec"]["handler"], "cat /var/openfaas/secrets/token");
    call("rest").expect(200, "one");

    assert_eq!(api("PUT", "secrets", &secret("two")).status, 202);
    assert_eq!(api("PUT", "functions", &function).status, 202);
    until("new pods", || call("rest").text() == "two");

    assert_eq!(api("POST", "scale-function/rest", &json!({"replicas": 0})).status, 202);
    assert_eq!(replicas("rest"), 0);
    call("rest").expect(200, "two");
    assert_eq!(api("GET", "function/rest", &Value::Null).json()["replicas"], 1);

    assert_eq!(
        [(); 2].map(|()| api("DELETE", "functions", &json!({"functionName": "rest"})).status),
        [202, 404]
    );
    assert_eq!(api("DELETE", "secrets", &secret("")).status, 202);
    assert!(get("function/rest").is_null() && get("secret/token").is_null());
}

#[test]
#[ignore = "needs a cluster"]
fn the_api_refuses_what_would_stall_and_what_is_not_its_own() {
    let _turn = shared();
    let spec = json!({"image": image("fixture"), "serving": {"template": {"hostPID": true}}});
    let refusal = api("POST", "functions", &resource("Function", "refused", spec));
    assert!(refusal.status >= 400 && refusal.text().contains("hostPID"));
    assert!(get("ofnfunction/refused").is_null());

    let declared = resource("Function", "declared", json!({"image": image("fixture")}));
    apply(&declared);
    wait("ofnfunction/declared", "Ready");
    assert!(api("PUT", "functions", &declared).text().contains("ofnfunctions/declared"));
    assert!(
        api("DELETE", "functions", &json!({"functionName": "declared"}))
            .text()
            .contains("ofnfunctions/declared")
    );
    kubectl("delete ofnfunction/declared");
    assert!(api("POST", "namespace/", &json!({"name": "more"})).text().contains("forbidden"));
}

#[test]
#[ignore = "needs a cluster"]
fn logs_are_read_and_followed_into_a_new_pod() {
    let _turn = shared();
    let source = "def handle(request):\n    print('seen' + request.path)\n";
    apply(&resource("Function", "talker", json!({"handler": {"lang": "starlark", "source": source}})));
    wait("ofnfunction/talker", "Ready");
    assert_eq!(pods("talker"), 0);
    let mut followed = api("GET", "logs?name=talker&follow=true", &Value::Null);
    assert_eq!(["talker/a", "talker/b"].map(|target| call(target).status), [204; 2]);
    let mut lines = String::new();
    while !lines.contains("seen/b") {
        lines += &String::from_utf8(followed.chunk().unwrap().unwrap()).unwrap();
    }
    assert_eq!(lines.matches("seen/a").count(), 1);
    assert_eq!(api("GET", "logs?name=talker&tail=1", &Value::Null).json()["text"], "seen/b");
    kubectl("delete ofnfunction/talker");
}
