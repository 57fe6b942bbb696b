//! The http mode: one child that serves, and to which calls are forwarded once it listens.

use std::io;
use std::net::SocketAddr;

use funi_host::{is_listening, until};
use funi_proxy::{Address, Failure, Handler, Outcome, Request, Upstream, body, reply};
use futures_util::future::BoxFuture;
use http::Uri;
use tokio::sync::SetOnce;

use crate::fork::BUFFER_LIMIT;

pub(super) struct ChildServer {
    /// `localhost` has two addresses, and the child may listen on either.
    addresses: Vec<SocketAddr>,
    path_prefix: String,
    buffer_body: bool,
    upstream: SetOnce<Upstream>,
}

impl ChildServer {
    pub(super) async fn new(url: &Uri, buffer_body: bool) -> io::Result<Self> {
        let authority = format!("{}:{}", url.host().unwrap_or_default(), url.port_u16().unwrap_or(80));
        let addresses = if url.host() == Some("localhost") {
            // An image may have no /etc/hosts.
            let port = url.port_u16().unwrap_or(80);
            vec![(std::net::Ipv4Addr::LOCALHOST, port).into(), (std::net::Ipv6Addr::LOCALHOST, port).into()]
        } else {
            let found = tokio::net::lookup_host(authority).await;
            found.map_err(|error| io::Error::other(format!("upstream_url {url}: {error}")))?.collect()
        };
        Ok(Self {
            addresses,
            path_prefix: url.path().trim_end_matches('/').to_owned(),
            buffer_body,
            upstream: SetOnce::new(),
        })
    }

    pub(super) async fn until_listening(&self) {
        until(|| async {
            for &address in &self.addresses {
                if is_listening(address).await {
                    return self.upstream.set(Upstream::new(Address::Tcp(address))).is_ok();
                }
            }
            false
        })
        .await;
    }

    async fn forward(&self, mut request: Request) -> Outcome {
        if self.buffer_body {
            match body::read(std::mem::take(request.body_mut()), BUFFER_LIMIT).await {
                Ok(bytes) => *request.body_mut() = body::full(bytes),
                Err(error) => return Ok(reply::unreadable(&error)),
            }
        }
        if !self.path_prefix.is_empty() {
            *request.uri_mut() =
                format!("{}{}", self.path_prefix, request.uri()).parse().map_err(Failure::sent)?;
        }
        self.upstream.wait().await.call(request).await
    }
}

impl Handler for ChildServer {
    fn call(&self, request: Request) -> BoxFuture<'_, Outcome> {
        match self.upstream.get() {
            Some(upstream) if !self.buffer_body && self.path_prefix.is_empty() => upstream.call(request),
            _ => Box::pin(self.forward(request)),
        }
    }
}
