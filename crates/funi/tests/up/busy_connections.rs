//! Connections that carry so many calls that they move to threads of their own.

use std::io::Write;
use std::net::TcpStream;

use nix::sys::signal::Signal;

use crate::support::{Reply, Up, eventually, has_ended, server, shell};

fn send(mut connection: &TcpStream, path: &str, headers: &str) {
    connection
        .write_all(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n").as_bytes())
        .unwrap();
}

fn receive(connection: &TcpStream) -> Reply {
    Reply::read(connection.try_clone().unwrap()).unwrap()
}

fn has_connection_thread(up: &Up) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{}/task", up.process.id())).unwrap();
    let name = |thread: std::fs::DirEntry| std::fs::read_to_string(thread.path().join("comm")).ok();
    threads.flatten().filter_map(name).any(|name| name == "funi-calls\n")
}

fn busy_connection(up: &Up) -> TcpStream {
    let connection = up.request("GET", "/function/f").start().unwrap();
    receive(&connection).expect(200, "");
    let has_one_core = std::thread::available_parallelism().unwrap().get() == 1;
    eventually("a connection thread", || {
        for _ in 0..100 {
            send(&connection, "/function/f", "");
            receive(&connection).expect(200, "");
        }
        (has_one_core || has_connection_thread(up)).then_some(())
    });
    connection
}

#[test]
fn a_busy_connection_still_reaches_the_api_and_is_drained() {
    let mut up = Up::serving(&server("f", ""));
    up.get("f").expect(200, "");
    assert!(!has_connection_thread(&up));

    let connection = busy_connection(&up);
    send(&connection, "/system/functions", &format!("Authorization: {}\r\n", up.authorization()));
    assert_eq!(receive(&connection).json()[0]["name"], "f");
    send(&connection, "/function/f/x?<", "");
    assert_eq!(receive(&connection).json()["uri"], "/x?%3C");
    up.get("f").expect(200, "");

    send(&connection, "/function/f/sleep?1000", "");
    up.process.wait_for("sleeping");
    up.process.signal(Signal::SIGTERM);
    assert_eq!(receive(&connection).status, 200);
    assert!(up.process.exit().success());
}

#[test]
fn a_second_signal_ends_the_programs_of_a_busy_connection() {
    let mut up = Up::serving(&(server("f", "") + &shell("forked", "streaming", "echo $$; sleep 300", "")));
    let connection = busy_connection(&up);
    send(&connection, "/function/forked", "");
    let mut reply = receive(&connection);
    let pid = String::from_utf8(reply.chunk().unwrap().unwrap()).unwrap();
    up.process.signal(Signal::SIGTERM);
    up.process.wait_for("waiting up to");
    up.process.signal(Signal::SIGTERM);
    up.process.exit();
    assert!(reply.was_cut());
    eventually("the program's end", || has_ended(&pid).then_some(()));
}
