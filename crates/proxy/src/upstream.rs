//! Forwards calls to an HTTP server. Paths, bodies and lengths pass unchanged.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, HOST, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Version};
use http_body::{Body as _, Frame, SizeHint};
use hyper::body::Incoming;

use crate::pool::{Address, Connection, Pool};
use crate::{Body, Failure, Handler, Outcome, Request};

pub struct Upstream {
    pool: Arc<Pool>,
    host: HeaderValue,
}

impl Upstream {
    pub fn new(address: Address) -> Self {
        let host = match &address {
            Address::Tcp(address) => HeaderValue::try_from(address.to_string()).ok(),
            Address::Unix(_) => None,
        };
        Self { pool: Pool::new(address), host: host.unwrap_or(HeaderValue::from_static("localhost")) }
    }

    async fn forward(&self, mut request: Request) -> Outcome {
        self.prepare(&mut request);
        loop {
            let (mut connection, reused) = match self.pool.take() {
                Some(connection) => (connection, true),
                // Boxed, because the rare path would otherwise set the size of every call's future.
                None => match Box::pin(self.pool.connect()).await {
                    Ok(connection) => (connection, false),
                    Err(cause) => return Err(Failure::unsent(cause, request)),
                },
            };
            match connection.try_send_request(request).await {
                Ok(response) => return Ok(self.finish(response, connection)),
                Err(mut error) => match error.take_message() {
                    Some(unsent) if reused => request = unsent,
                    Some(unsent) => return Err(Failure::unsent(error.into_error(), unsent)),
                    None => return Err(Failure::sent(error.into_error())),
                },
            }
        }
    }

    fn prepare(&self, request: &mut Request) {
        *request.version_mut() = Version::HTTP_11;
        let unknown_length = request.body().size_hint().exact().is_none();
        let headers = request.headers_mut();
        let upgrade = remove_hop_headers(headers);
        restore_upgrade(headers, upgrade);
        headers.entry(HOST).or_insert_with(|| self.host.clone());
        if unknown_length && !headers.contains_key(CONTENT_LENGTH) {
            // Without this, hyper takes a GET to have no body.
            headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
    }

    fn finish(&self, mut response: http::Response<Incoming>, connection: Connection) -> crate::Response {
        *response.version_mut() = Version::HTTP_11;
        let upgrade = remove_hop_headers(response.headers_mut());
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            restore_upgrade(response.headers_mut(), upgrade);
            return response.map(|_| Body::default());
        }
        response.map(|incoming| {
            let mut body = PooledBody { incoming, home: Some((Arc::clone(&self.pool), connection)) };
            if body.is_end_stream() {
                body.release();
            }
            Body::new(body)
        })
    }
}

impl Handler for Upstream {
    fn call(&self, request: Request) -> BoxFuture<'_, Outcome> {
        Box::pin(self.forward(request))
    }
}

/// Removes the headers that describe one connection (RFC 9110, section 7.6.1), and returns the protocol
/// that they asked to switch to.
fn remove_hop_headers(headers: &mut HeaderMap) -> Option<HeaderValue> {
    let is_hop = |name: &&HeaderName| {
        [CONNECTION, EXPECT, TRANSFER_ENCODING, UPGRADE].contains(name)
            || matches!(name.as_str(), "keep-alive" | "proxy-connection" | "te")
    };
    let mut names: Vec<HeaderName> = headers.keys().filter(is_hop).cloned().collect();
    if names.is_empty() {
        return None;
    }
    let options =
        headers.get_all(CONNECTION).iter().flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
    let mut upgrade = None;
    for option in options.map(<[u8]>::trim_ascii) {
        if option.eq_ignore_ascii_case(b"upgrade") {
            upgrade = headers.get(UPGRADE).cloned();
        } else if !option.eq_ignore_ascii_case(b"keep-alive") {
            names.extend(HeaderName::from_bytes(option));
        }
    }
    if names.contains(&TRANSFER_ENCODING) {
        // The chunks decided the length, so a stated one may be false.
        names.push(CONTENT_LENGTH);
    }
    for name in names {
        headers.remove(name);
    }
    // A tunnel of HTTP/2 would carry further requests that are neither routed nor counted.
    upgrade.filter(|protocol| !protocol.as_bytes().eq_ignore_ascii_case(b"h2c"))
}

fn restore_upgrade(headers: &mut HeaderMap, protocol: Option<HeaderValue>) {
    if let Some(protocol) = protocol {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, protocol);
    }
}

/// A reply's body that returns its connection to the pool at its end. Dropped earlier, it closes it.
struct PooledBody {
    incoming: Incoming,
    home: Option<(Arc<Pool>, Connection)>,
}

impl PooledBody {
    fn release(&mut self) {
        if let Some((pool, connection)) = self.home.take() {
            pool.put(connection);
        }
    }
}

impl http_body::Body for PooledBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.incoming).poll_frame(cx));
        if frame.is_none() || self.incoming.is_end_stream() {
            self.release();
        }
        Poll::Ready(frame.map(|frame| frame.map_err(io::Error::other)))
    }

    fn is_end_stream(&self) -> bool {
        self.incoming.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &'static str)]) -> HeaderMap {
        pairs
            .iter()
            .map(|&(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)))
            .collect()
    }

    #[test]
    fn headers_named_by_connection_do_not_pass() {
        let mut sent =
            headers(&[("connection", "close, X-Hop"), ("x-hop", "1"), ("te", "gzip"), ("x-end", "2")]);
        assert_eq!(remove_hop_headers(&mut sent), None);
        assert_eq!(sent, headers(&[("x-end", "2")]));
    }

    #[test]
    fn an_upgrade_is_found_in_any_letter_case() {
        let mut sent = headers(&[("connection", "keep-alive, UPGRADE"), ("upgrade", "WebSocket")]);
        assert_eq!(remove_hop_headers(&mut sent).unwrap(), "WebSocket");
    }

    #[test]
    fn an_offer_of_http2_is_declined() {
        let mut sent = headers(&[("connection", "Upgrade"), ("upgrade", "h2c")]);
        assert_eq!(remove_hop_headers(&mut sent), None);
    }

    #[test]
    fn a_length_beside_chunks_is_dropped() {
        let mut sent = headers(&[("transfer-encoding", "chunked"), ("content-length", "3")]);
        remove_hop_headers(&mut sent);
        assert!(sent.is_empty());
    }
}
