//! The client against a server that sends exactly the bytes that a test gives it.

use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::BytesMut;
use proptest::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::framing::Framing;
use super::*;
use crate::body;

/// Answers each read with `reply`, and closes after it unless `keeps_open`. Counts its connections.
async fn server(reply: &'static str, keeps_open: bool) -> (Upstream, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (upstream, connections) =
        (Upstream::new(Address::Tcp(listener.local_addr().unwrap())), Arc::<AtomicUsize>::default());
    let counter = Arc::clone(&connections);
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            counter.fetch_add(1, Ordering::Relaxed);
            tokio::spawn(async move {
                while stream.read(&mut [0; 4096]).await.is_ok_and(|count| count > 0)
                    && stream.write_all(reply.as_bytes()).await.is_ok()
                    && keeps_open
                {}
            });
        }
    });
    (upstream, connections)
}

async fn fetch(upstream: &Upstream, method: &str) -> Result<String, Box<dyn std::error::Error>> {
    let request = http::Request::builder().method(method).body(crate::Body::default()).unwrap();
    let (head, content) = upstream.call(request).await?.into_parts();
    let content = body::read(content, 1000).await?;
    let names: Vec<_> = head.headers.iter().map(|(name, _)| name.as_str()).collect();
    Ok(format!("{} {names:?} {}", head.status.as_u16(), String::from_utf8_lossy(&content)))
}

#[tokio::test]
async fn a_reply_ends_where_its_framing_says_and_only_a_clean_connection_is_used_again() {
    for (method, reply, expected, connections) in [
        (
            "GET",
            "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nhi",
            r#"200 ["content-length"] hi"#,
            1,
        ),
        (
            "GET",
            "HTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: Chunked\r\n\r\n2;x=y\r\nhi\r\n0\r\nA: b\r\n\r\n",
            "200 [] hi",
            1,
        ),
        (
            "GET",
            "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 204 None\r\nX-Empty:\r\n\r\n",
            r#"204 ["x-empty"] "#,
            1,
        ),
        (
            "HEAD",
            "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nKeep-Alive: timeout=5\r\n\r\n",
            r#"200 ["content-length"] "#,
            1,
        ),
        ("GET", "HTTP/1.1 304 Same\r\nConnection: Close, X-Hop\r\nX-Hop: 1\r\n\r\n", "304 [] ", 2),
        ("GET", "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nhi", r#"200 ["content-length"] hi"#, 2),
        (
            "GET",
            "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhiHTTP/1.1 500 Stray\r\n\r\n",
            r#"200 ["content-length"] hi"#,
            2,
        ),
        ("HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi", r#"200 ["content-length"] "#, 2),
    ] {
        let (upstream, count) = server(reply, true).await;
        for _ in 0..2 {
            assert_eq!(fetch(&upstream, method).await.unwrap(), expected, "{reply:?}");
        }
        assert_eq!(count.load(Ordering::Relaxed), connections, "{reply:?}");
    }
}

#[tokio::test]
async fn a_close_ends_only_a_reply_that_states_no_end() {
    assert_eq!(fetch(&server("HTTP/1.0 200 OK\n\nhi", false).await.0, "GET").await.unwrap(), "200 [] hi");
    for (reply, cause) in [
        ("", "before it replied"),
        ("hello\r\n", "not valid HTTP"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nhi", "before its reply ended"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\nhi", "two lengths"),
        ("HTTP/1.1 200 OK\r\nContent-Length: +2\r\n\r\nhi", "not a number"),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n", "before its reply ended"),
        (
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nhi\r\n0\r\n\r\n",
            "not as long as it says",
        ),
    ] {
        let error = fetch(&server(reply, false).await.0, "GET").await.unwrap_err().to_string();
        assert!(error.contains(cause), "{reply:?} gave {error}");
    }
}

#[tokio::test]
async fn only_an_idempotent_request_is_sent_again_when_a_reused_connection_closes() {
    for (method, is_repeated) in [("GET", true), ("DELETE", true), ("POST", false), ("PATCH", false)] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let upstream = Upstream::new(Address::Tcp(listener.local_addr().unwrap()));
        // Each connection answers its first request, and closes after it has read the second.
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
                stream.write_all(b"HTTP/1.1 204 None\r\n\r\n").await.unwrap();
                let _ = stream.read(&mut [0; 4096]).await;
            }
        });
        assert!(fetch(&upstream, method).await.is_ok());
        assert_eq!(fetch(&upstream, method).await.is_ok(), is_repeated, "{method}");
    }
}

#[test]
fn a_request_is_framed_by_its_body_and_loses_its_hop_headers() {
    let written = |headers: &[(&str, &str)], length| {
        let request = headers
            .iter()
            .fold(http::Request::get("/a%2F?b"), |request, (name, value)| request.header(*name, *value));
        let mut out = Vec::new();
        head::write_request(
            &request.body(()).unwrap().into_parts().0,
            length,
            &HeaderValue::from_static("h"),
            &mut out,
        );
        String::from_utf8(out)
            .unwrap()
            .strip_prefix("GET /a%2F?b HTTP/1.1\r\nHost: h\r\n")
            .unwrap()
            .replace("\r\n", "|")
    };
    let hops =
        [("connection", "close, X-Hop, content-length"), ("x-hop", "1"), ("te", "gzip"), ("x-end", "2")];
    assert_eq!(written(&hops, Some(3)), "X-End: 2|Content-Length: 3||");
    assert_eq!(written(&[("content-length", "3")], None), "Transfer-Encoding: chunked||");
    assert_eq!(
        written(&[("connection", "keep-alive, UPGRADE"), ("upgrade", "WebSocket")], Some(0)),
        "Connection: Upgrade|Upgrade: WebSocket||"
    );
    assert_eq!(written(&[("connection", "Upgrade"), ("upgrade", "h2c")], Some(0)), "|");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_reply_parses_the_same_however_it_is_split(
        reply in "(HTTP/1.1 100 \r\n\r\n)?HTTP/1.[01] (200|204|101) OK\r?\n\
                  ((Content-Length: [0-9+]|Transfer-Encoding: (chunked|gzip)|Connection: (close|a)|A: b| )\r?\n){0,3}\r\n\
                  (2\r\nhi\r\n|0\r\n|\r\n|1;a\r\n|x){0,6}",
        piece_size in 1_usize..20,
        answers_head: bool,
    ) {
        fuzzing::check_reply_parser(reply.as_bytes(), piece_size, answers_head);
    }

    #[test]
    fn chunks_read_the_same_however_they_are_cut(chunks in prop::collection::vec("[0a\r\n]{1,40}", 0..6), step in 1_usize..50) {
        let framed: Vec<_> = chunks.iter().map(|chunk| format!("{:X}\r\n{chunk}\r\n", chunk.len())).collect();
        let wire = framed.concat() + "0\r\nTrailer: x\r\n\r\nnext";
        let (mut framing, mut input, mut content) = (Framing::ChunkSize, BytesMut::new(), Vec::new());
        for piece in wire.as_bytes().chunks(step) {
            input.extend_from_slice(piece);
            while let Some(data) = framing.take(&mut input).unwrap() {
                content.extend_from_slice(&data);
            }
        }
        prop_assert_eq!((framing, content, &input[..]), (Framing::ENDED, chunks.concat().into_bytes(), &b"next"[..]));
    }
}
