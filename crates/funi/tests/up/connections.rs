//! Callers and servers that use their connections in unusual ways.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use crate::broken_replies::wait_for_count;
use crate::support::{Reply, Up, function, server, shell, starlark, test_server};

/// A function that answers with its request line, and then closes the connection without having said so.
fn closing_server(name: &str) -> String {
    function(name, &format!("process: {{command: [{:?}, --close-silently]}}", test_server()))
}

#[test]
fn no_call_fails_because_a_server_closes_its_connections_without_saying_so() {
    let methods = ["GET", "PUT", "POST"];
    let up = Up::serving(&methods.map(|method| closing_server(&method.to_lowercase())).concat());
    for method in methods {
        for _ in 0..200 {
            let call = up.request(method, &format!("/function/{}", method.to_lowercase()));
            call.body("data").send().expect(200, &format!("{method} / HTTP/1.1"));
        }
    }
}

#[test]
fn every_printable_or_non_ascii_byte_of_a_target_reaches_the_function_as_it_was_sent() {
    let up = Up::serving(&closing_server("f"));
    let connection = TcpStream::connect(&up.address).unwrap();
    let single_bytes = (b'!'..=b'~').chain(0x80..=0xff).map(|byte| vec![byte]);
    for part in single_bytes.chain(["é".into()]) {
        for target in [[b"/a", &part[..], b"b"].concat(), [b"/?q=", &part[..], b"b"].concat()] {
            // The body looks like a request line, and the connection is reused.
            let rest = b" HTTP/1.1\r\nHost: localhost\r\nContent-Length: 6\r\n\r\nGET /<";
            (&connection).write_all(&[b"PUT /function/f", &target[..], rest].concat()).unwrap();
            let seen = Reply::read(connection.try_clone().unwrap()).unwrap().bytes().unwrap();
            assert_eq!(seen.escape_ascii().to_string(), format!("PUT {} HTTP/1.1", target.escape_ascii()));
        }
    }
}

#[test]
fn json_in_a_query_reaches_every_kind_of_function_and_bodies_stay_as_they_are() {
    let up = Up::serving(
        &(starlark("script", "def handle(request):\n  return request.query['q']", "")
            + &shell("forked", "streaming", "printf %s \"$Http_Query\"; cat", "")),
    );
    up.get(r#"script?q={"a":"<é>"}"#).expect(200, r#"{"a":"<é>"}"#);
    up.get(r#"forked?q={"a":1}"#).expect(200, r#"q={"a":1}"#);

    let body = "GET /<a> HTTP/1.1\r\n";
    let call = up.request("POST", "/function/forked?<").header("Content-Length", &body.len().to_string());
    let mut connection = call.start().unwrap();
    let reply = Reply::read(connection.try_clone().unwrap()).unwrap();
    connection.write_all(body.as_bytes()).unwrap();
    reply.expect(200, &format!("<{body}"));
}

#[test]
fn a_caller_that_closes_only_its_sending_side_gets_its_reply() {
    let up = Up::serving(
        &(server("f", "") + &shell("stream", "streaming", "sleep 0.2; echo one; sleep 1; cat", "")),
    );
    let half_closed = |target: &str| {
        let connection = up.request("POST", &format!("/function/{target}")).body("data").start().unwrap();
        connection.shutdown(Shutdown::Write).unwrap();
        connection
    };
    Reply::read(half_closed("stream")).unwrap().expect(200, "one\ndata");
    for target in ["f/echo", "f/sleep?500", "f/sleep?1500"] {
        let mut reply = String::new();
        half_closed(target).read_to_string(&mut reply).unwrap();
        assert!(reply.starts_with("HTTP/1.1 200 OK\r\n"), "{target}: {reply}");
    }
}

#[test]
fn a_caller_that_closes_its_connection_cancels_its_call() {
    let up = Up::serving(&server("f", "params: {exec_timeout: 0}"));
    let connection = up.request("GET", "/function/f/sleep?600000").start().unwrap();
    up.process.wait_for("sleeping");
    drop(connection);
    wait_for_count(&up, "f", 499, 1);
}
