//! Accepts connections and serves them until told to drain.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::HeaderValue;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::{Request, Response, body};

/// How long a connection may take to send a request's head, or stay idle between requests.
const HEAD_TIME: Duration = Duration::from_secs(75);
const HEAD_BYTES: usize = 64 << 10;
const HEAD_FIELDS: usize = 100;

/// Accepting fails at once, and again, while no file descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub trait Service: Send + Sync + 'static {
    fn handle(self: Arc<Self>, request: Request, peer: Peer) -> impl Future<Output = Response> + Send;
}

/// The caller's `ip:port`, made into text once for each connection.
#[derive(Clone, Debug, Default)]
pub struct Peer(pub Option<HeaderValue>);

pub trait Listener: Send {
    type Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static;

    fn next(&self) -> impl Future<Output = io::Result<(Self::Stream, Option<SocketAddr>)>> + Send;
}

impl Listener for TcpListener {
    type Stream = TcpStream;

    async fn next(&self) -> io::Result<(TcpStream, Option<SocketAddr>)> {
        let (stream, address) = self.accept().await?;
        // This fails only on a connection that is already gone, which its first read finds too.
        let _ = stream.set_nodelay(true);
        Ok((stream, Some(address)))
    }
}

impl Listener for UnixListener {
    type Stream = UnixStream;

    async fn next(&self) -> io::Result<(UnixStream, Option<SocketAddr>)> {
        Ok((self.accept().await?.0, None))
    }
}

/// Listens on the first of `addresses` that can be had, with room for a burst of callers.
pub fn listen(addresses: &[SocketAddr]) -> io::Result<TcpListener> {
    let bind = |&address: &SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    let (last, others) = addresses.split_last().ok_or(io::ErrorKind::AddrNotAvailable)?;
    others.iter().find_map(|address| bind(address).ok()).map_or_else(|| bind(last), Ok)
}

/// Serves until `drain` is cancelled, and returns once the calls under way have ended.
pub async fn serve(listener: impl Listener, service: Arc<impl Service>, drain: CancellationToken) {
    let connections = TaskTracker::new();
    let mut failing = false;
    while let Some(accepted) = drain.run_until_cancelled(listener.next()).await {
        match accepted {
            Ok((stream, address)) => {
                failing = false;
                let peer = Peer(address.and_then(|address| address.to_string().try_into().ok()));
                connections.spawn(serve_connection(stream, peer, Arc::clone(&service), drain.child_token()));
            }
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    tracing::warn!("cannot accept connections: {error}");
                }
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    peer: Peer,
    service: Arc<impl Service>,
    drain: CancellationToken,
) {
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIME)
            .max_header_size(HEAD_BYTES)
            .max_headers(HEAD_FIELDS)
            .title_case_headers(true)
            .serve_connection(TokioIo::new(stream), Connected { service, peer })
            .with_upgrades()
    );
    // A connection's errors are its caller's: a malformed request has been answered, or the caller left.
    tokio::select! {
        biased;
        _ = connection.as_mut() => {}
        () = drain.cancelled() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}

struct Connected<S> {
    service: Arc<S>,
    peer: Peer,
}

impl<S: Service> hyper::service::Service<http::Request<Incoming>> for Connected<S> {
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn call(&self, request: http::Request<Incoming>) -> Self::Future {
        let (service, peer) = (Arc::clone(&self.service), self.peer.clone());
        let request = request.map(body::incoming);
        Box::pin(async move { Ok(service.handle(request, peer).await) })
    }
}
