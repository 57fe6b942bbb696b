//! A port for one replica, on which it reaches its function's outputs.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use funi_backend::Function;
use funi_proxy::{Peer, Request, Response, Service, reply};
use http::StatusCode;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;

use super::Launch;
use crate::state::new_secret;

/// Makes the service behind that port.
pub type SidecarMaker = Box<dyn Fn(Arc<Function>) -> Arc<dyn Service> + Send + Sync>;

/// The port closes when this is dropped.
pub(super) struct Sidecar {
    pub(super) port: u16,
    /// What a request must bear, as Dapr's SDKs know.
    pub(super) token: Option<String>,
    _server: AbortOnDropHandle<()>,
}

/// Finds the one address that may use a port which others can reach too.
pub(super) type FindOwner =
    Box<dyn Fn() -> futures_util::future::BoxFuture<'static, Option<IpAddr>> + Send + Sync>;

/// Who may use the port.
pub(super) enum Access {
    /// Every program of this machine reaches loopback.
    Token,
    Address(FindOwner),
    /// For OpenFunction's frameworks, which send no token, and a container whose engine hides its address.
    Open,
}

impl Launch<'_> {
    /// `None` for a function that needs none.
    pub(super) fn sidecar(&self, ip: IpAddr, access: Access) -> io::Result<Option<Sidecar>> {
        if !self.workload().needs_sidecar() {
            return Ok(None);
        }
        let listener = listen_ahead(ip)?;
        let (service, mut token) = ((self.machine.sidecar)(Arc::clone(&self.revision.function)), None);
        let service: Arc<dyn Service> = match access {
            Access::Token => {
                Arc::new(Locked { service, digest: Sha256::digest(token.insert(new_secret()?)).into() })
            }
            Access::Address(find) => Arc::new(Private { service, find, owner: OnceCell::new() }),
            Access::Open => service,
        };
        let port = listener.local_addr()?.port();
        let server = tokio::spawn(funi_proxy::serve_with_http2(listener, service));
        Ok(Some(Sidecar { port, token, _server: AbortOnDropHandle::new(server) }))
    }
}

/// Listens on a free port of an address that may not exist yet, as a bridge does not until its first container.
pub fn listen_ahead(ip: IpAddr) -> io::Result<tokio::net::TcpListener> {
    let address = SocketAddr::from((ip, 0));
    let socket = socket2::Socket::new(socket2::Domain::for_address(address), socket2::Type::STREAM, None)?;
    #[cfg(target_os = "linux")]
    socket.set_freebind_v4(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    tokio::net::TcpListener::from_std(socket.into())
}

struct Private {
    service: Arc<dyn Service>,
    find: FindOwner,
    owner: OnceCell<IpAddr>,
}

#[funi_proxy::async_trait]
impl Service for Private {
    async fn handle(self: Arc<Self>, request: Request, peer: Peer) -> Response {
        let owner =
            self.owner.get_or_try_init(|| async { (self.find)().await.ok_or(()) }).await.ok().copied();
        if owner.is_none() || owner != peer.ip() {
            return reply::error(StatusCode::FORBIDDEN, "these are the outputs of another function");
        }
        Arc::clone(&self.service).handle(request, peer).await
    }
}

struct Locked {
    service: Arc<dyn Service>,
    /// Of the token, so that the time of a comparison tells nothing.
    digest: [u8; 32],
}

#[funi_proxy::async_trait]
impl Service for Locked {
    async fn handle(self: Arc<Self>, request: Request, peer: Peer) -> Response {
        let token = request.headers().get("dapr-api-token");
        let is_known = token.is_some_and(|token| Sha256::digest(token)[..] == self.digest);
        if !is_known && !matches!(request.uri().path(), "/v1.0/healthz" | "/v1.0/healthz/outbound") {
            return reply::error(
                StatusCode::UNAUTHORIZED,
                "send $DAPR_API_TOKEN in the header Dapr-Api-Token",
            );
        }
        Arc::clone(&self.service).handle(request, peer).await
    }
}
