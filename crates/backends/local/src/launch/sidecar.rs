//! A port for one replica, on which it reaches its function's outputs.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use funi_backend::Function;
use funi_proxy::{Peer, Request, Response, Service, reply};
use http::StatusCode;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;

use crate::listen::listen_ahead;
use crate::machine::Machine;
use crate::state::new_secret;

/// The port closes when this is dropped.
pub(super) struct Sidecar {
    pub(super) port: u16,
    /// The token that a request must carry. Dapr's SDKs send it from `$DAPR_API_TOKEN`.
    pub(super) token: Option<String>,
    _server: AbortOnDropHandle<()>,
}

/// Returns the one address that may use the port, for a port that others can reach too.
pub(super) type FindOwner =
    Box<dyn Fn() -> futures_util::future::BoxFuture<'static, Option<IpAddr>> + Send + Sync>;

/// Who may use the port.
pub(super) enum Access {
    /// Only a request with the token, because every program of this machine can reach loopback.
    Token,
    /// Only a request from the container's own address, because all containers share the bridge.
    Address(FindOwner),
    /// Any request. OpenFunction's frameworks send no token, and some engines hide a container's address.
    Open,
}

impl Sidecar {
    /// Returns `None` for a function that has no outputs and does not use Dapr's API.
    pub(super) fn start(
        machine: &Machine,
        function: &Arc<Function>,
        ip: IpAddr,
        access: Access,
    ) -> io::Result<Option<Self>> {
        if !function.workload.needs_sidecar() {
            return Ok(None);
        }
        let listener = listen_ahead(ip)?;
        let service = (machine.outputs)(Arc::clone(function), Arc::clone(&machine.store));
        let mut token = None;
        let service: Arc<dyn Service> = match access {
            Access::Token => Arc::new(RequiresToken {
                service,
                digest: Sha256::digest(token.insert(new_secret()?)).into(),
            }),
            Access::Address(find) => Arc::new(RequiresAddress { service, find, owner: OnceCell::new() }),
            Access::Open => service,
        };
        let port = listener.local_addr()?.port();
        let server = tokio::spawn(funi_proxy::serve_with_http2(listener, service));
        Ok(Some(Self { port, token, _server: AbortOnDropHandle::new(server) }))
    }
}

struct RequiresAddress {
    service: Arc<dyn Service>,
    find: FindOwner,
    owner: OnceCell<IpAddr>,
}

#[funi_proxy::async_trait]
impl Service for RequiresAddress {
    async fn handle(self: Arc<Self>, request: Request, peer: Peer) -> Response {
        let owner =
            self.owner.get_or_try_init(|| async { (self.find)().await.ok_or(()) }).await.ok().copied();
        if owner.is_none() || owner != peer.ip() {
            return reply::error(StatusCode::FORBIDDEN, "these are the outputs of another function");
        }
        Arc::clone(&self.service).handle(request, peer).await
    }
}

struct RequiresToken {
    service: Arc<dyn Service>,
    /// The token's hash. Comparing hashes takes a time that tells nothing about the token.
    digest: [u8; 32],
}

#[funi_proxy::async_trait]
impl Service for RequiresToken {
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
