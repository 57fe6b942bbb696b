//! Async calls.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::Value;

use crate::support::{Package, Up, eventually, has_ended, server, shell, starlark};

pub(crate) const QUICK_RETRIES: &str = "annotations: {com.openfaas.retry.attempts: '3', com.openfaas.retry.min_wait: 10ms, com.openfaas.retry.max_wait: 20ms}";

type Callback = (HashMap<String, String>, String);

/// A server for callbacks, which gives each of `statuses` once and then 200.
struct Callbacks {
    url: String,
    received: Receiver<Callback>,
}

impl Callbacks {
    fn start(statuses: &'static [u16]) -> Self {
        let (listener, (sender, received)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let url = format!("http://{}/done", listener.local_addr().unwrap());
        let location = url.clone();
        std::thread::spawn(move || {
            for (stream, status) in listener.incoming().zip(statuses.iter().chain(std::iter::repeat(&200))) {
                let mut stream = BufReader::new(stream.unwrap());
                let lines =
                    stream.by_ref().lines().map(Result::unwrap).skip(1).take_while(|line| !line.is_empty());
                let headers: HashMap<_, _> = lines
                    .map(|line| {
                        line.split_once(": ")
                            .map(|(name, value)| (name.to_owned(), value.to_owned()))
                            .unwrap()
                    })
                    .collect();
                let length = headers.get("Content-Length").map_or(0, |length| length.parse().unwrap());
                let body = std::io::read_to_string(stream.by_ref().take(length)).unwrap();
                write!(stream.get_mut(), "HTTP/1.0 {status} X\r\nLocation: {location}\r\n\r\n").unwrap();
                let _ = sender.send((headers, body));
            }
        });
        Self { url, received }
    }

    fn next(&self) -> Callback {
        self.received.recv_timeout(Duration::from_secs(40)).unwrap()
    }
}

/// Returns the call's id.
fn enqueue(up: &Up, target: &str, callback: &str, body: &str) -> String {
    let reply = up
        .request("POST", &format!("/async-function/{target}"))
        .header("X-Callback-Url", callback)
        .body(body)
        .send();
    assert_eq!(reply.status, 202);
    reply.header("x-call-id").unwrap().to_owned()
}

pub(crate) fn wait_until_delivered(up: &Up) {
    eventually("empty queues", || {
        up.read("queues").as_array()?.iter().all(|queue| queue["pending"] == 0).then_some(())
    });
}

#[test]
fn a_call_is_replayed_as_it_came_and_its_reply_is_posted_back() {
    let (up, callbacks) = (Up::serving(&server("f", "")), Callbacks::start(&[]));
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let call = up
        .request("POST", "/async-function/f.openfaas-fn/a%2Fb?c=1")
        .header("X-Callback-Url", &callbacks.url);
    let accepted = call.header("traceparent", trace).header("X-Mine", "yes").body("hello").send();
    let id = accepted.header("x-call-id").unwrap();

    let (headers, body) = callbacks.next();
    let seen: Value = serde_json::from_str(&body).unwrap();
    assert_eq!(seen["uri"], "/a%2Fb?c=1");
    assert_eq!(
        ["x-mine", "content-length", "x-call-id", "traceparent"].map(|name| &seen["headers"][name]),
        ["yes", "5", id, trace]
    );
    let names = [
        "X-Call-Id",
        "X-Function-Name",
        "X-Function-Status",
        "X-Retry",
        "X-Retry-Max",
        "Content-Type",
        "Traceparent",
    ];
    assert_eq!(
        names.map(|name| headers[name].as_str()),
        [id, "f", "200", "1", "10", "application/json", trace]
    );
    assert!(headers["X-Duration-Seconds"].parse::<f64>().is_ok());
    wait_until_delivered(&up);
    let processed =
        "queue_worker_messages_processed_total{function_name=\"f.openfaas-fn\",queue_name=\"faas-request\"}";
    assert_eq!(up.metric(processed), Some(1.0));
}

#[test]
fn calls_beyond_max_inflight_wait_their_turn_and_run_once() {
    let serving = "params: {max_inflight: 1}, annotations: {com.openfaas.retry.attempts: '1'}, scaleOptions: {maxReplicas: 1}";
    let up = Up::serving(&shell(
        "f",
        "serializing",
        "mkdir busy && sleep 0.2 && rmdir busy && tee -a runs",
        serving,
    ));
    let callbacks = Callbacks::start(&[]);
    for body in ["1", "2", "3", "4", "5"] {
        enqueue(&up, "f", &callbacks.url, body);
    }
    assert_eq!([(); 5].map(|()| callbacks.next().0["X-Function-Status"].clone()), ["200"; 5]);
    assert_eq!(std::fs::read_to_string(up.package.path().join("runs")).unwrap(), "12345");
}

#[test]
fn a_long_job_runs_once_and_holds_up_no_other_function() {
    let long = shell(
        "long",
        "serializing",
        "echo run >> runs; until [ -e go ]; do sleep 0.05; done",
        "params: {max_inflight: 1}",
    );
    let (up, callbacks) = (Up::serving(&(long + &server("quick", ""))), Callbacks::start(&[]));
    enqueue(&up, "long", &callbacks.url, "");
    for _ in 0..20 {
        enqueue(&up, "quick", &callbacks.url, "");
        assert_eq!(callbacks.next().0["X-Function-Name"], "quick");
    }
    up.package.write("go", "");
    assert_eq!(callbacks.next().0["X-Function-Name"], "long");
    wait_until_delivered(&up);
    assert_eq!(std::fs::read_to_string(up.package.path().join("runs")).unwrap(), "run\n");
}

#[test]
fn a_failing_call_is_retried_then_dead_then_replayed() {
    let up = Up::serving(&shell(
        "f",
        "serializing",
        "echo $Http_X_Retry >> tries; test -e mended && cat",
        QUICK_RETRIES,
    ));
    let callbacks = Callbacks::start(&[]);
    let id = enqueue(&up, "f/path", &callbacks.url, "payload");
    let (headers, _) = callbacks.next();
    assert_eq!([&headers["X-Function-Status"], &headers["X-Retry"]], ["500", "3"]);
    let other = enqueue(&up, "f", "", "");
    wait_until_delivered(&up);

    let up = up.restart();
    let listed = up.run("dead-letters list f").unwrap();
    assert!(
        listed
            .lines()
            .nth(1)
            .is_some_and(|line| line.starts_with(&id)
                && line.ends_with("3         POST /path  500 Internal Server Error")),
        "{listed}"
    );
    assert_eq!(
        up.run("dead-letters list").unwrap(),
        "FUNCTION  PENDING  DEAD LETTERS\nf         0        2\n"
    );
    up.run(&format!("dead-letters discard f {other}")).unwrap();
    assert!(up.run(&format!("dead-letters replay f {other}")).unwrap_err().contains("no such dead letter"));
    up.package.write("mended", "");
    up.run("dead-letters replay f --all").unwrap();
    assert_eq!(callbacks.next().1, "payload");
    assert_eq!(
        std::fs::read_to_string(up.package.path().join("tries")).unwrap().replace('\n', ""),
        "1231231"
    );
}

#[test]
fn a_reply_that_breaks_off_is_a_failure() {
    let up = Up::serving(&shell("f", "streaming", "echo begun; sleep 0.1; exit 3", QUICK_RETRIES));
    enqueue(&up, "f", "", "");
    wait_until_delivered(&up);
    assert_eq!(
        up.read("dead-letters/f")[0]["reason"],
        "502 Bad Gateway: function f did not answer: exit status 3"
    );
}

#[test]
fn calls_of_a_function_that_is_removed_become_dead_letters() {
    let up = Up::serving("");
    let serving = serde_json::json!({"annotations": {"com.openfaas.retry.min_wait": "300ms", "com.openfaas.retry.max_wait": "300ms", "com.openfaas.retry.attempts": "999"}});
    up.api("POST", "functions", &crate::script("f", "fail('no')", &serving));
    enqueue(&up, "f", "", "");
    up.run("remove f").unwrap();
    wait_until_delivered(&up);
    assert_eq!(up.read("dead-letters/f")[0]["reason"], "its function was removed");
}

#[test]
fn a_waiting_or_running_call_can_be_cancelled() {
    let up = Up::serving(&shell(
        "f",
        "serializing",
        "echo $$ >> pids; sleep 300",
        "params: {max_inflight: 1}, scaleOptions: {maxReplicas: 1}",
    ));
    let [running, waiting] = [(); 2].map(|()| enqueue(&up, "f", "", ""));
    let pids =
        || std::fs::read_to_string(up.package.path().join("pids")).ok().filter(|pids| pids.ends_with('\n'));
    let pid = eventually("the first call's start", pids);
    let cancel = |id: &str| up.request("DELETE", &format!("/async-function/{id}")).send().status;
    assert_eq!([cancel(&waiting), cancel(&running), cancel(&running), cancel("f")], [202, 202, 404, 404]);
    eventually("the program's end", || has_ended(&pid).then_some(()));
    wait_until_delivered(&up);
    assert_eq!(pids(), Some(pid));
}

#[test]
fn a_callback_is_tried_again_but_follows_no_redirect() {
    let (up, callbacks) = (Up::serving(&server("f", "")), Callbacks::start(&[503, 307]));
    let id = enqueue(&up, "f", &callbacks.url, "");
    up.process.wait_for(&format!("the callback of async call {id} failed: 307"));
    wait_until_delivered(&up);
    assert_eq!(
        [callbacks.next(), callbacks.next()].map(|(headers, _)| headers["X-Call-Id"] == id),
        [true; 2]
    );
    assert!(callbacks.received.try_recv().is_err());
}

#[test]
fn beyond_loopback_a_callback_reaches_own_functions_and_what_is_allowed() {
    let functions = [
        starlark("f", "def handle(request):\n  return 'reply'", ""),
        starlark("next", "def handle(request):\n  print('got', request.body)", ""),
    ];
    let everywhere = |allowed: &str| {
        let package = Package::new(&functions.concat());
        let mut command = package.funi();
        command.args(["up", "--listen", "0.0.0.0:0", "--callback-allow", allowed]);
        package.up_by(command)
    };
    let (up, callbacks) = (everywhere("hooks.example"), Callbacks::start(&[]));
    let refused = |url: &str| up.request("POST", "/async-function/f").header("X-Callback-Url", url).send();
    refused(&callbacks.url).expect_part(400, "--callback-allow");
    refused(&format!("http://{}/system/functions", up.address)).expect_part(400, "private address");
    enqueue(&up, "f", &callbacks.url.replace("127.0.0.1", "localhost"), "");
    enqueue(&up, "f", &format!("http://{}/async-function/next", up.address), "");
    up.process.wait_for("next | got reply");
    up.process.wait_for("is a private address");
    assert!(callbacks.received.try_recv().is_err());
    assert_eq!(up.request("GET", "/metrics").send().status, 401);

    let up = everywhere("127.0.0.0/8");
    enqueue(&up, "f", &callbacks.url, "");
    assert_eq!(callbacks.next().1, "reply");
}

#[test]
fn what_cannot_be_queued_is_refused() {
    let up = Package::new(&shell("f", "serializing", "sleep 300", "")).up_with(|command| {
        command.args(["--queue-limit", "2"]);
    });
    let post = |name: &str| up.request("POST", &format!("/async-function/{name}"));
    assert_eq!([post("g").send().status, up.request("GET", "/async-function/f").send().status], [404, 405]);
    post("f").header("Content-Length", "1048577").send().expect_part(413, "1 MiB");
    post("f").header("X-Callback-Url", "ftp://localhost/").send().expect_part(400, "neither http nor https");
    assert_eq!([(); 2].map(|()| post("f").body(vec![0; 1 << 20]).send().status), [202; 2]);
    post("f").send().expect_part(429, "its queue is full");
}
