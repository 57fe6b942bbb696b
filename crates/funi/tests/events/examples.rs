//! The examples do what their comments say.

use std::process::Command;

use funi_events::brokers::Kind;
use serde_json::{Value, json};

use crate::brokers::Server;
use crate::support::{Package, Up, outcome, repository, test_server};

fn example(name: &str, arguments: &[&str]) -> Up {
    Package::new("").up_with(|command| {
        command.arg(repository().join("examples").join(name)).args(arguments);
    })
}

fn first_data(broker: &Server, topic: &str) -> Value {
    serde_json::from_str::<Value>(&broker.read(topic, 1)[0]).unwrap()["data"].take()
}

#[test]
fn cron() {
    example("cron", &[]).process.wait_for("heartbeat | tick at 2");
}

#[test]
#[ignore = "needs redis-server and Python"]
fn redis() {
    let broker = Server::started(Kind::Redis);
    let _up = example("redis", &["-p", &format!("billing.address={}", broker.address)]);
    outcome(
        Command::new("redis-cli").args([
            "-p",
            broker.port(),
            "xadd",
            "orders",
            "*",
            "data",
            r#"{"id": 7, "prices": [3, 4]}"#,
        ]),
        "",
    )
    .unwrap();
    assert_eq!(first_data(&broker, "invoices"), json!({"order": 7, "total": 7}));
}

#[test]
#[ignore = "needs nats-server"]
fn nats() {
    let broker = Server::started(Kind::JetStream);
    let _up = example("nats", &["-p", &format!("thermostat.address={}", broker.address)]);
    broker.publish("sensors.readings", [r#"{"celsius": 20}"#, r#"{"celsius": 31}"#]);
    assert_eq!(first_data(&broker, "sensors.alerts"), json!({"celsius": 31}));
}

#[test]
#[ignore = "needs Java, and Kafka's jars in KAFKA_LIBS"]
fn kafka() {
    let broker = Server::started(Kind::Kafka);
    let up = example("kafka", &["-p", &format!("views.address={}", broker.address)]);
    broker.publish("views", [r#"{"page": "/home"}"#]);
    up.process.wait_for("views | viewed /home");
}

#[test]
#[ignore = "needs Java, Kafka's jars in KAFKA_LIBS, and the examples of the template proposal"]
fn the_proposals_example_consumes_from_kafka_and_scales_on_lag() {
    let broker = Server::started(Kind::Kafka);
    broker.publish("sample-topic", ["before the group began"]);
    let text = std::fs::read_to_string(repository().join("../shared/examples/components.yaml")).unwrap();
    let program = format!(
        "    process: {{command: [{:?}]}}\n    serving:\n      params: {{RECORD: record}}\n",
        test_server()
    );
    let up = Up::serving(
        &text
            .replace("kafka-server-kafka-brokers.default.svc.cluster.local:9092", &broker.address)
            .replace("    serving:\n", &program),
    );
    up.wait_for_replicas("sample-b", 5);
    crate::support::eventually("the group's start", || {
        broker.publish("sample-topic", ["after"]);
        crate::recorded(&up).into_iter().find(|line| line == "after")
    });
    assert!(crate::recorded(&up).iter().all(|line| line == "after"));
    broker.publish("sample-topic", ["hang"; 500]);
    up.wait_for_replicas("sample-b", crate::brokers::PARTITIONS);
}
