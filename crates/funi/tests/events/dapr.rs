//! Applications on Dapr's own SDKs run unchanged.

use funi_events::brokers::Kind;
use serde_json::{Value, json};

use crate::brokers::Server;
use crate::support::{Up, function, repository, server};

fn exercise(program: &str, file: &str, protocol: &str, variables: &str) {
    let (broker, target) = (Server::started(Kind::Redis), Up::serving(&server("target", "")));
    let script = repository().join("crates/funi/tests/events").join(file);
    let serving = format!(
        "annotations: {{funi.dev/delivery: dapr, dapr.io/app-protocol: {protocol}}}, params: {{{variables}}}, {}, bindings: {{\
         clock: {{type: bindings.cron, metadata: [{{name: schedule, value: '@every 1s'}}]}}, \
         api: {{type: bindings.http, metadata: [{{name: url, value: 'http://{}/function/target'}}]}}}}, \
         inputs: [{{name: own, component: bus, topic: in}}, {{name: tick, component: clock}}], \
         outputs: [{{name: out, component: bus, topic: out}}, {{name: web, component: api}}], scaleOptions: {{maxReplicas: 1}}",
        broker.pubsub(""),
        target.address,
    );
    let up = Up::serving(&function(
        "f",
        &format!(
            "process: {{command: [{program:?}, {:?}]}}, serving: {{{serving}}}",
            script.to_str().unwrap()
        ),
    ));
    broker.publish("in", [r#"{"n":1}"#, r#""drop""#]);
    let published: Value = serde_json::from_str(&broker.read("out", 1)[0]).unwrap();
    assert_eq!(published["data"], json!([{"n": 1}, "PERMISSION_DENIED"]));
    assert_eq!(broker.read("dead", 1), [r#""drop""#]);
    up.process.wait_for("f | tick echoed 200");
}

#[test]
#[ignore = "needs redis-server, and in DAPR_PYTHON a Python with dapr-ext-grpc"]
fn the_python_sdk_works_over_grpc() {
    exercise(&std::env::var("DAPR_PYTHON").unwrap(), "dapr_app.py", "grpc", "");
}

#[test]
#[ignore = "needs redis-server, Node, and @dapr/dapr in NODE_PATH"]
fn the_node_sdk_works_over_http() {
    exercise("node", "dapr_app.js", "http", &format!("NODE_PATH: {:?}", std::env::var("NODE_PATH").unwrap()));
}
