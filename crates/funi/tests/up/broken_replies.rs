//! Replies that break off after they have begun: what the caller sees, and how they are counted.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use nix::sys::signal::Signal;
use tokio_tungstenite::tungstenite::{self, WebSocket};

use crate::support::{Reply, Up, eventually, server, shell};

const ONE_REPLICA: &str = "scaleOptions: {maxReplicas: 1}";

#[track_caller]
pub(crate) fn wait_for_count(up: &Up, function: &str, code: u16, count: u32) {
    let series = format!(
        "gateway_function_invocation_total{{code=\"{code}\",function_name=\"{function}.openfaas-fn\"}}"
    );
    eventually(&format!("{series} {count}"), || (up.metric(&series) == Some(count.into())).then_some(()));
}

pub(crate) fn websocket(up: &Up, function: &str) -> WebSocket<TcpStream> {
    let url = format!("ws://{}/function/{function}/websocket", up.address);
    tungstenite::client(url, TcpStream::connect(&up.address).unwrap()).unwrap().0
}

#[test]
fn a_reply_whose_server_dies_is_counted_as_a_502_and_logged() {
    let up = Up::serving(&server("f", ONE_REPLICA));
    let (replies, _socket) = ([up.get("f/held"), up.get("f/held-with-length")], websocket(&up, "f"));
    up.post("f/exit?0", "");
    assert!(replies.into_iter().all(Reply::was_cut));
    wait_for_count(&up, "f", 502, 4);
    up.process.wait_for("did not finish its reply: it closed the connection before its reply ended");
    up.process.wait_for("did not finish its reply: it dropped a WebSocket without a Close frame");
}

#[test]
fn a_program_that_fails_after_its_first_output_is_counted_as_a_502() {
    let up =
        Up::serving(&shell("f", "streaming", "echo one; until [ -e go ]; do sleep 0.02; done; exit 3", ""));
    let reply = up.get("f");
    up.package.write("go", "");
    assert!(reply.was_cut());
    wait_for_count(&up, "f", 502, 1);
    up.process.wait_for("did not finish its reply: exit status 3");
}

#[test]
fn a_reply_that_its_deadline_cuts_is_counted_as_a_504() {
    let timeout = "params: {exec_timeout: 2s}";
    let up =
        Up::serving(&(server("f", timeout) + &shell("forked", "streaming", "echo one; sleep 60", timeout)));
    let replies = ["f/held", "f/held-with-length", "forked"].map(|target| up.get(target));
    assert!(replies.into_iter().all(|reply| reply.status == 200 && reply.was_cut()));
    wait_for_count(&up, "f", 504, 2);
    wait_for_count(&up, "forked", 504, 1);
    up.process.wait_for("did not finish its reply within 2s (exec_timeout)");
}

#[test]
fn a_caller_that_leaves_is_no_error_of_the_function() {
    let up = Up::serving(&server("f", ""));
    drop(up.get("f/held"));
    wait_for_count(&up, "f", 200, 1);

    let upload = |path| {
        let mut connection = up.request("POST", path).header("Content-Length", "100").start().unwrap();
        connection.write_all(b"part").unwrap();
        connection
    };
    drop(Reply::read(upload("/function/f/echo")).unwrap());
    wait_for_count(&up, "f", 200, 2);
    let before_reply = upload("/function/f/sleep?60000");
    up.process.wait_for("sleeping");
    drop(before_reply);
    wait_for_count(&up, "f", 400, 1);

    drop(websocket(&up, "f"));
    let mut polite = websocket(&up, "f");
    polite.close(None).unwrap();
    while polite.read().is_ok() {}
    drop(polite);
    wait_for_count(&up, "f", 101, 2);
    assert!(!up.process.output().contains("did not"));
}

#[test]
fn an_http_10_caller_gets_a_reset_unless_its_reply_is_whole() {
    let up = Up::serving(&server("f", ONE_REPLICA));
    let end_of_stream = |interfere: &dyn Fn()| {
        let mut connection = TcpStream::connect(&up.address).unwrap();
        connection.write_all(b"GET /function/f/held HTTP/1.0\r\n\r\n").unwrap();
        connection.read_exact(&mut [0; 12]).unwrap();
        interfere();
        connection.read_to_end(&mut Vec::new()).map(drop).map_err(|error| error.kind())
    };
    assert_eq!(end_of_stream(&|| drop(up.get("f/release"))), Ok(()));
    assert_eq!(end_of_stream(&|| drop(up.post("f/exit?0", ""))), Err(ErrorKind::ConnectionReset));
    assert_eq!(end_of_stream(&|| up.process.signal(Signal::SIGKILL)), Err(ErrorKind::ConnectionReset));
}
