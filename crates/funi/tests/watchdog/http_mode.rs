//! The http mode, with the test server as its child.

use std::io::Write;

use nix::sys::signal::Signal;

use crate::support::{Reply, has_ended, test_server};
use crate::{Watchdog, free_port};

fn start(variables: &[(&str, &str)]) -> Watchdog {
    let (port, server) = (free_port(), test_server());
    let url = format!("http://localhost:{port}");
    let base = [
        ("mode", "http"),
        ("fprocess", &server),
        ("upstream_url", &url),
        ("HOST", "127.0.0.1"),
        ("PORT", &port),
    ];
    Watchdog::start("", &[&base, variables].concat())
}

#[test]
fn it_is_not_healthy_until_its_child_listens_and_a_call_waits() {
    let watchdog = start(&[("START_DELAY_MS", "2000"), ("MESSAGE", "up")]);
    assert_eq!([watchdog.get("/_/health").status, watchdog.get("/_/ready").status], [503, 503]);
    assert!(!watchdog.passes_healthcheck());
    watchdog.get("/").expect(200, "up");
    watchdog.wait_for_status("/_/health", 200);
}

#[test]
fn host_path_and_length_reach_the_child() {
    let seen =
        start(&[]).request("POST", "/a%2Fb?c").header("Host", "site.example").body("hello").send().json();
    assert_eq!(
        [&seen["uri"], &seen["headers"]["host"], &seen["headers"]["content-length"]],
        ["/a%2Fb?c", "site.example", "5"]
    );
}

#[test]
fn a_buffered_body_gets_a_length() {
    let watchdog = start(&[("http_buffer_req_body", "true")]);
    let mut connection =
        watchdog.request("POST", "/x").header("Transfer-Encoding", "chunked").start().unwrap();
    connection.write_all(b"2\r\nab\r\n0\r\n\r\n").unwrap();
    assert_eq!(Reply::read(connection).unwrap().json()["headers"]["content-length"], "2");
}

#[test]
fn replies_stream_and_a_caller_that_leaves_frees_its_slot() {
    let watchdog = start(&[("max_inflight", "1")]);
    let mut stream = watchdog.get("/held");
    assert_eq!(stream.chunk().unwrap().unwrap(), b"data: one\n\n");
    watchdog.get("/").expect(429, "Concurrent request limit exceeded. Max concurrent requests: 1\n");
    assert_eq!(watchdog.get("/_/ready").status, 429);
    drop(stream);
    watchdog.wait_for_status("/", 200);
}

#[test]
fn an_upgrade_passes_in_any_letter_case() {
    let watchdog = start(&[]);
    let call =
        watchdog.request("GET", "/websocket").header("Connection", "Upgrade").header("Upgrade", "WebSocket");
    assert_eq!(call.header("Sec-WebSocket-Key", "dGhlIHNhbXBsZSBub25jZQ==").send().status, 101);
}

#[test]
fn a_late_reply_is_a_504_that_names_its_limit_or_was_cut() {
    let watchdog = start(&[("write_timeout", "2"), ("exec_timeout", "1")]);
    watchdog.get("/sleep?9000").expect_part(504, "1s (exec_timeout)");
    let with = |name, value| watchdog.request("GET", "/sleep?9000").header(name, value).send();
    with("X-Timeout", "300ms").expect_part(504, "300ms (X-Timeout)");
    with("Accept", "Text/Event-Stream").expect_part(504, "2s (write_timeout)");
    assert!(watchdog.request("GET", "/held").header("Upgrade", "websocket").send().was_cut());
    assert!(watchdog.get("/held").was_cut());
}

#[test]
fn the_watchdog_ends_with_its_child_and_no_reply_looks_whole() {
    for status in ["0", "3"] {
        let mut watchdog = start(&[]);
        let stream = watchdog.get("/held");
        assert_eq!(
            watchdog
                .request("GET", &format!("/exit?{status}"))
                .header("Accept", "text/event-stream")
                .send()
                .status,
            500
        );
        assert!(stream.was_cut());
        assert_eq!(watchdog.process.exit().code(), Some(1));
    }
}

#[test]
fn ready_path_asks_the_function() {
    let watchdog = start(&[("ready_path", "/status?418")]);
    watchdog.wait_for_status("/_/ready", 418);
    watchdog.get("/_/health").expect(200, "OK");
}

#[test]
fn sigterm_drains_then_stops_the_child_without_lingering() {
    let mut watchdog = start(&[("write_timeout", "10m")]);
    let child = watchdog.get("/pid").text();
    let call = watchdog.request("GET", "/sleep?1500").start().unwrap();
    watchdog.process.wait_for("stderr: sleeping");
    watchdog.process.signal(Signal::SIGTERM);
    watchdog.wait_for_status("/_/health", 503);
    watchdog.get("/pid").expect(200, &child);
    Reply::read(call).unwrap().expect(200, &child);
    assert!(watchdog.process.exit().success() && has_ended(&child) && !watchdog.passes_healthcheck());
}
