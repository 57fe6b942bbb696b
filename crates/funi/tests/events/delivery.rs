//! What holds for every broker.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use funi_events::brokers::Kind;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::brokers::{AT_ONCE, Server};
use crate::support::{Up, eventually, server, starlark};
use crate::{for_each_broker, recorded, wait_for_fault};

for_each_broker!(
    events_arrive_in_either_form_and_outputs_are_cloud_events,
    a_poison_message_is_set_aside_and_an_outage_of_the_function_sets_none_aside,
    a_dead_letter_never_returns_to_the_topic_that_it_came_from,
    a_broker_that_is_down_is_shown_and_waited_for_and_an_edit_moves_to_another,
    a_backlog_scales_out_while_it_is_in_flight_and_then_to_zero,
    every_message_arrives_although_each_part_is_killed,
);

const INPUT: &str = "inputs: [{name: own, component: bus, topic: in}]";
const GROUP: &str = "{name: consumerID, value: group}";

fn recorder(broker: &Server, more: &str) -> String {
    server("f", &format!("{}, {INPUT}, params: {{RECORD: record}}, {more}", broker.pubsub(GROUP)))
}

fn events_arrive_in_either_form_and_outputs_are_cloud_events(kind: Kind) {
    let broker = Server::started(kind);
    let names = "['ce-source', 'ce-type', 'ce-topic', 'content-type', 'traceparent']";
    let script = format!(
        "def handle(request):\n  ctx.send('out', [request.body] + [request.headers.get(name) for name in {names}])"
    );
    let up = Up::serving(&starlark(
        "f",
        &script,
        &format!("{}, {INPUT}, outputs: [{{name: out, component: bus, topic: out}}]", broker.pubsub("")),
    ));
    let envelope = json!({"specversion": "1.0", "id": "1", "source": "shop", "type": "sold", "traceparent": "00-1", "data": {"n": 1.5}});
    broker.publish("in", ["raw text".to_owned(), envelope.to_string()]);

    let mut sent: Vec<Value> =
        broker.read("out", 2).iter().map(|text| serde_json::from_str(text).unwrap()).collect();
    sent.sort_by_key(|event| event["data"][1].to_string());
    assert_eq!(sent[0]["data"], json!(["raw text", "bus", "com.dapr.event.sent", "in", "text/plain", null]));
    assert_eq!(sent[1]["data"], json!([r#"{"n":1.5}"#, "shop", "sold", "in", "application/json", "00-1"]));
    assert_eq!(
        ["specversion", "source", "topic", "pubsubname"].map(|name| &sent[0][name]),
        ["1.0", "f-openfaas-fn", "out", "bus"]
    );
    let group = if kind == Kind::JetStream { "f-openfaas-fn-local-own" } else { "f-openfaas-fn-local" };
    eventually("acknowledgements", || (broker.lag(group) == Some(0)).then_some(()));
    assert!(up.read("function/f").get("eventFaults").is_none());
}

fn a_poison_message_is_set_aside_and_an_outage_of_the_function_sets_none_aside(kind: Kind) {
    let broker = Server::started(kind);
    let retries = "annotations: {com.openfaas.retry.attempts: '2'}, secrets: [later]";
    let listing = recorder(&broker, retries);
    let forwarding = server(
        "g",
        &format!(
            "{}, {INPUT}, params: {{RECORD: other}}, {retries}",
            broker.pubsub("{name: deadLetterTopic, value: dead}")
        ),
    );
    broker.publish("in", ["poison", "good", "good", "good"]);
    let up = Up::serving(&(listing + &forwarding));
    wait_for_fault(&up, "f", "events wait, because it cannot start: secret `later` does not exist");
    std::thread::sleep(Duration::from_secs(2));
    up.package.write(".secrets/later", "now");

    eventually("acknowledgements", || (broker.lag("group") == Some(0)).then_some(()));
    assert_eq!(recorded(&up), ["good"; 3]);
    let letters = up.read("dead-letters/f");
    assert_eq!((letters.as_array().unwrap().len(), &letters[0]["attempts"]), (1, &json!(2)));
    assert_eq!([&letters[0]["request"], &letters[0]["reason"]], ["EVENT /own", "400 Bad Request"]);
    assert_eq!(broker.read("dead", 1), ["poison"]);

    let mended = starlark(
        "f",
        "def handle(request):\n  print('took', request.body)",
        &format!("{}, {INPUT}", broker.pubsub(GROUP)),
    );
    up.package.write("functions.yaml", &(mended + &forwarding));
    eventually("the edit", || (up.get("f").status == 204).then_some(()));
    up.run("dead-letters replay f --all").unwrap();
    up.process.wait_for("f | took poison");
}

fn a_dead_letter_never_returns_to_the_topic_that_it_came_from(kind: Kind) {
    let broker = Server::started(kind);
    broker.publish("in", ["poison"]);
    let bus = broker.pubsub("{name: deadLetterTopic, value: in}");
    let once = "annotations: {com.openfaas.retry.attempts: '1'}";
    let up = Up::serving(&server("f", &format!("{bus}, {INPUT}, params: {{RECORD: record}}, {once}")));
    up.process.wait_for("went to the dead letters");
    assert_eq!(up.read("dead-letters/f").as_array().unwrap().len(), 1);
}

fn a_broker_that_is_down_is_shown_and_waited_for_and_an_edit_moves_to_another(kind: Kind) {
    let (mut first, second) = (Server::new(kind), Server::started(kind));
    let component = |broker: &Server| {
        let spec = broker.pubsub("").replace("pubsub: {bus: ", "");
        format!(
            "apiVersion: openfunction.io/v1beta1\nkind: PubSub\nmetadata: {{name: bus}}\nspec: {}\n",
            &spec[..spec.len() - 1]
        )
    };
    let function =
        server("f", &format!("pubsub: {{bus: {{pubsubRef: bus}}}}, {INPUT}, params: {{RECORD: record}}"));
    let up = Up::serving(&(component(&first) + &function));
    wait_for_fault(&up, "f", "input `own`: `bus` fails, and is tried again");
    assert!(up.run("list").unwrap().contains("Degraded"));

    first.start();
    first.publish("in", ["first"]);
    eventually("its message", || (recorded(&up) == ["first"]).then_some(()));
    first.kill();
    wait_for_fault(&up, "f", "`bus` fails");

    up.package.write("functions.yaml", &(component(&second) + &function));
    second.publish("in", ["second"]);
    eventually("its message", || (recorded(&up) == ["first", "second"]).then_some(()));
    assert!(up.read("function/f").get("eventFaults").is_none());
}

fn a_backlog_scales_out_while_it_is_in_flight_and_then_to_zero(kind: Kind) {
    let broker = Server::started(kind);
    let (address, monitor) = (&broker.address, &broker.second_port);
    let trigger = match kind {
        Kind::Redis => format!(
            "type: redis-streams, metadata: {{address: '{address}', stream: in, consumerGroup: named, lagCount: '10'}}"
        ),
        Kind::JetStream => format!(
            "type: nats-jetstream, metadata: {{natsServerMonitoringEndpoint: '127.0.0.1:{monitor}', stream: all, consumer: named}}"
        ),
        Kind::Kafka => format!(
            "type: kafka, metadata: {{bootstrapServers: '{address}', topic: in, consumerGroup: named, offsetResetPolicy: earliest}}"
        ),
    };
    let scaling = format!(
        "triggers: [{{{trigger}}}], scaleOptions: {{keda: {{pollingInterval: 1, cooldownPeriod: 1}}}}"
    );
    let wired = format!("{}, {INPUT}, {scaling}", broker.pubsub(""));
    // The second has no input, so nothing but the trigger can wake it.
    let version = |script: &str| starlark("f", script, &wired) + &server("watcher", &scaling);
    let up = Up::serving(
        &(server("f", &format!("{wired}, params: {{RECORD: record, exec_timeout: 8}}"))
            + &server("watcher", &scaling)),
    );
    broker.publish("in", ["hang"; 30]);
    for function in ["f", "watcher"] {
        up.wait_for_replicas(function, 3);
    }
    up.package.write("functions.yaml", &version("def handle(request):\n  pass"));
    for function in ["f", "watcher"] {
        up.wait_for_replicas(function, 0);
    }
    assert_eq!(broker.lag("named"), Some(0));
}

fn every_message_arrives_although_each_part_is_killed(kind: Kind) {
    const COUNT: usize = 100_000;
    let mut broker = Server::started(kind);
    broker.publish("in", (0..COUNT).map(|number| format!("{}:{number}", number % AT_ONCE)));
    let mut up = Up::serving(&recorder(&broker, "scaleOptions: {maxReplicas: 1}"));
    let until_recorded = |up: &Up, count: usize| {
        let start = Instant::now();
        while recorded(up).into_iter().collect::<HashSet<_>>().len() < count {
            assert!(start.elapsed() < Duration::from_mins(5), "only {} messages arrived", recorded(up).len());
            std::thread::sleep(Duration::from_millis(500));
        }
    };
    until_recorded(&up, COUNT / 10);
    kill(Pid::from_raw(up.get("f/pid").text().parse().unwrap()), Signal::SIGKILL).unwrap();
    until_recorded(&up, COUNT * 3 / 10);
    up = up.restart();
    until_recorded(&up, COUNT / 2);
    broker.kill();
    broker.start();
    until_recorded(&up, COUNT);

    let arrived = recorded(&up);
    println!("{kind:?}: {} duplicates among {COUNT} messages", arrived.len() - COUNT);
    let (mut seen, mut last_of_key) = (HashSet::new(), BTreeMap::new());
    for line in arrived.iter().filter(|line| kind == Kind::Kafka && seen.insert(*line)) {
        let (key, number) = line.split_once(':').unwrap();
        let number: usize = number.parse().unwrap();
        assert!(last_of_key.insert(key, number) < Some(number), "{line} came out of order");
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_message_that_was_never_acknowledged_is_backlog_and_wakes_the_function() {
    let broker = Server::started(Kind::JetStream);
    broker.publish("in", ["lost"]);
    assert_eq!(broker.receive("in", "group".into(), 1, false), ["lost"]);
    assert_eq!(broker.lag("group"), Some(1));
    let up = Up::serving(&recorder(&broker, ""));
    eventually("the message", || (recorded(&up) == ["lost"]).then_some(()));
}

#[test]
#[ignore = "needs Java, and Kafka's jars in KAFKA_LIBS"]
fn an_aborted_transaction_is_not_delivered_and_none_leaves_lag() {
    let broker = Server::started(Kind::Kafka);
    broker.publish("in", ["plain"]);
    broker.transact("in", &[("aborted", false), ("committed", true), ("aborted", false)]);
    let up = Up::serving(&recorder(&broker, ""));
    eventually("no lag", || (broker.lag("group") == Some(0)).then_some(()));
    let mut delivered = recorded(&up);
    delivered.sort();
    assert_eq!(delivered, ["committed", "plain"]);
}
