//! Which timeout limits which call.

use tokio_tungstenite::tungstenite::Message;

use crate::broken_replies::websocket;
use crate::support::{Package, Up, outcome, server, shell, starlark};

#[test]
fn exec_timeout_cuts_neither_a_requested_stream_nor_a_websocket() {
    let up = Up::serving(&server(
        "f",
        "params: {exec_timeout: 1s, write_timeout: 1h}, scaleOptions: {maxReplicas: 1}",
    ));
    let mut socket = websocket(&up, "f");
    let streams = ["text/event-stream", "application/json, Application/X-NDJSON; q=0.9"]
        .map(|accept| up.request("GET", "/function/f/held").header("Accept", accept).send());
    // It began last, so by its end the timeout has passed for all.
    assert!(
        up.request("GET", "/function/f/held-with-length").header("Upgrade", "websocket").send().was_cut()
    );

    socket.send(Message::text("still open")).unwrap();
    assert_eq!(socket.read().unwrap(), Message::text("still open"));
    for _ in &streams {
        up.get("f/release");
    }
    for stream in streams {
        stream.expect(200, "data: one\n\ndata: two\n\n");
    }
}

#[test]
fn write_timeout_cuts_a_requested_stream_but_no_websocket() {
    let up = Up::serving(&server("f", "params: {exec_timeout: 1s, write_timeout: 2s}"));
    let mut socket = websocket(&up, "f");
    assert!(up.request("GET", "/function/f/held").header("Accept", "text/event-stream").send().was_cut());
    up.process.wait_for("within 2s (write_timeout)");
    socket.send(Message::text("still open")).unwrap();
    assert_eq!(socket.read().unwrap(), Message::text("still open"));
}

#[test]
fn asking_for_a_stream_does_not_lift_the_exec_timeout_of_code_that_is_no_server() {
    let timeouts = "params: {exec_timeout: 1s, write_timeout: 1h}";
    let looping = starlark("script", "def handle(request):\n  while True:\n    pass", timeouts);
    let up = Up::serving(&(looping + &shell("forked", "streaming", "sleep 60", timeouts)));
    for path in ["/function/script", "/function/forked"] {
        up.request("GET", path)
            .header("Accept", "text/event-stream")
            .send()
            .expect_part(504, "1s (exec_timeout)");
    }
}

#[test]
fn a_new_python_handler_has_30_seconds_although_its_manifest_names_an_image() {
    let package = Package::new("");
    outcome(package.funi().args(["new", "slow", "--lang", "python3-http"]), "").unwrap();
    package.write("slow/handler.py", "import time\ndef handle(event, context):\n    time.sleep(36)\n");
    package.up().get("slow").expect_part(504, "within 30s");
}
