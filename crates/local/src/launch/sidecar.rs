//! A port for one replica, on which it reaches its function's outputs.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use funi_platform::Function;
use funi_proxy::{Peer, Request, Response, Service, reply};
use http::StatusCode;
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;

use super::Launch;

/// Makes the service behind that port.
pub type SidecarMaker = Box<dyn Fn(Arc<Function>) -> Arc<dyn Service> + Send + Sync>;

/// The port closes when this is dropped.
pub(super) struct Sidecar {
    pub(super) port: u16,
    _server: AbortOnDropHandle<()>,
}

/// Finds the one address that may use a port which others can reach too.
pub(super) type FindOwner =
    Box<dyn Fn() -> futures_util::future::BoxFuture<'static, Option<IpAddr>> + Send + Sync>;

impl Launch<'_> {
    /// `None` for a function that needs none.
    pub(super) fn sidecar(&self, ip: IpAddr, owner: Option<FindOwner>) -> io::Result<Option<Sidecar>> {
        if !self.workload().needs_sidecar() {
            return Ok(None);
        }
        let listener = listen_ahead(ip)?;
        let mut service = (self.machine.sidecar)(Arc::clone(&self.revision.function));
        if let Some(find) = owner {
            service = Arc::new(Private { service, find, owner: OnceCell::new() });
        }
        let port = listener.local_addr()?.port();
        Ok(Some(Sidecar {
            port,
            _server: AbortOnDropHandle::new(tokio::spawn(funi_proxy::serve_with_http2(listener, service))),
        }))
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
