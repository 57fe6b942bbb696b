//! What any gateway owes its callers.

use std::io::Write;
use std::net::TcpStream;

use tokio_tungstenite::tungstenite::{self, Message};

use crate::support::{Package, Reply, Up, eventually, function, server, shell};

#[test]
fn large_bodies_come_back_whole_to_a_client_that_sends_before_it_reads() {
    let up = Up::serving(
        &[
            server("http", ""),
            shell("streaming", "streaming", "cat", ""),
            shell("serializing", "serializing", "cat", ""),
        ]
        .concat(),
    );
    for size in [0, 200_000, 1 << 20, 20 << 20] {
        let body: Vec<u8> = (0..=250).cycle().take(size).collect();
        for target in ["http/echo", "streaming", "serializing"] {
            let reply = up.post(target, body.clone()).bytes().unwrap();
            assert!(reply == body, "{size} bytes through {target}: {:.99}", String::from_utf8_lossy(&reply));
        }
    }
}

#[test]
fn paths_and_lengths_pass_unchanged() {
    let up = Up::serving(&server("f", ""));
    for path in ["/100%25", "/a%3Fb", "/a%2Fb", "//a/../b?x=%20&y=+"] {
        assert_eq!(up.get(&format!("f{path}")).json()["uri"], path);
    }
    let seen = up.post("f.openfaas-fn/x", "hello").json();
    assert_eq!(seen["headers"]["content-length"], "5");
    assert!(seen["headers"]["transfer-encoding"].is_null());
    assert_eq!(up.post("f/echo", "hello").header("content-length"), Some("5"));
}

#[test]
fn a_chunked_body_passes_with_any_method() {
    let up = Up::serving(&server("f", ""));
    for method in ["GET", "POST", "DELETE"] {
        let mut stream =
            up.request(method, "/function/f/echo").header("Transfer-Encoding", "chunked").start().unwrap();
        stream.write_all(b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n").unwrap();
        Reply::read(stream).unwrap().expect(200, "abc");
    }
}

#[test]
fn function_and_caller_see_the_same_call_id_and_start_time() {
    let up = Up::serving(&server("f", ""));
    let reply = up.request("GET", "/function/f/x").send();
    let [id, start] = ["x-call-id", "x-start-time"].map(|name| reply.header(name).unwrap().to_owned());
    let seen = &reply.json()["headers"];
    assert_eq!(
        (id.len(), &seen["x-call-id"], &seen["x-start-time"]),
        (36, &id.as_str().into(), &start.into())
    );
    assert_ne!(up.get("f").header("x-call-id"), Some(id.as_str()));
}

#[test]
fn every_reply_streams_whatever_accept_says() {
    let up = Up::serving(&server("f", "scaleOptions: {maxReplicas: 1}"));
    for accept in ["*/*", "text/event-stream", "application/json, text/event-stream", "application/x-ndjson"]
    {
        let mut reply = up.request("GET", "/function/f/held").header("Accept", accept).send();
        assert_eq!(reply.chunk().unwrap().unwrap(), b"data: one\n\n");
        up.get("f/release");
        reply.expect(200, "data: two\n\n");
    }
}

#[test]
fn websockets_are_tunnelled() {
    let up = Up::serving(&server("f", ""));
    let url = format!("ws://{}/function/f/websocket", up.address);
    let (mut socket, _) = tungstenite::client(url, TcpStream::connect(&up.address).unwrap()).unwrap();
    socket.send(Message::text("hello")).unwrap();
    assert_eq!(socket.read().unwrap(), Message::text("hello"));
    let inflight = "gateway_invocation_function_invocation_inflight{function_name=\"f.openfaas-fn\"}";
    assert_eq!(up.metric(inflight), Some(1.0));
    drop(socket);
    eventually("the call's end", || (up.metric(inflight) == Some(0.0)).then_some(()));

    let odd_case = up
        .request("GET", "/function/f/websocket")
        .header("Connection", "upgrade")
        .header("Upgrade", "WebSocket");
    assert_eq!(odd_case.header("Sec-WebSocket-Key", "dGhlIHNhbXBsZSBub25jZQ==").send().status, 101);
}

#[test]
fn a_failure_is_an_error_status_even_for_a_stream() {
    let down = function("down", "process: {command: [sh, -c, 'exit 3']}");
    let up = Up::serving(&[down, server("slow", "params: {write_timeout: 1}"), server("dying", "")].concat());
    let stream = |target: &str| {
        up.request("GET", &format!("/function/{target}")).header("Accept", "text/event-stream").send()
    };
    stream("down")
        .expect(502, "function down cannot start: it ended with exit status 3 before it was ready\n");
    stream("slow/sleep?30000").expect(504, "function slow did not answer within 1s (write_timeout)\n");
    stream("dying/exit?1").expect_part(502, "function dying did not answer");
}

#[test]
fn a_reply_that_breaks_off_aborts_the_connection() {
    let up = Up::serving(
        &[server("dying", "scaleOptions: {maxReplicas: 1}"), server("late", "params: {exec_timeout: 1s}")]
            .concat(),
    );
    let reply = up.get("dying/held");
    up.get("dying/exit?0");
    assert!(reply.was_cut());
    assert!(up.get("late/held").was_cut());
}

#[test]
fn a_caller_that_leaves_a_stream_frees_its_slot() {
    let up = Up::serving(&server("f", "params: {max_inflight: 1}, scaleOptions: {maxReplicas: 1}"));
    drop(up.get("f/held"));
    assert_eq!(up.get("f").status, 200);
}

#[test]
fn calls_are_counted_by_status() {
    let up = Up::serving(&server("f", ""));
    for code in [200, 200, 302, 500] {
        assert_eq!(up.get(&format!("f/status?{code}")).status, code);
    }
    let count = |code| {
        up.metric(&format!(
            "gateway_function_invocation_total{{code=\"{code}\",function_name=\"f.openfaas-fn\"}}"
        ))
    };
    eventually("the counts", || {
        ([200, 302, 500].map(count) == [Some(2.0), Some(1.0), Some(1.0)]).then_some(())
    });
}

#[test]
fn what_is_not_a_call_is_refused() {
    let up = Package::new(&server("f", "")).up_with(|command| {
        command.args(["--allow-host", "dev.example"]);
    });
    up.request("GET", "/healthz").send().expect(200, "OK\n");
    up.get("g").expect(404, "there is no function g\n");
    assert_eq!([up.get("f.other").status, up.get(".openfaas-fn").status], [404, 404]);
    assert_eq!(up.request("TRACE", "/function/f").send().status, 405);
    let with_host = |host| up.request("GET", "/function/f").header("Host", host).send();
    with_host("evil.example").expect_part(403, "--allow-host");
    assert_eq!(with_host("dev.example:8080").status, 200);
    assert_eq!(up.request("GET", "/function/f").header("X-Large", &"x".repeat(70_000)).send().status, 431);
}
