//! Cleartext HTTP/2 to a server that is known to speak it, for gRPC.

use std::sync::Arc;

use http::{HeaderValue, Uri};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::sync::Mutex;

use super::pool::Pool;
use crate::{Body, Failure, Outcome, Request, body};

/// All calls share one connection.
#[derive(Default)]
pub(super) struct Multiplexed(Mutex<Option<SendRequest<Body>>>);

impl Multiplexed {
    pub(super) async fn call(&self, pool: &Arc<Pool>, host: &HeaderValue, mut request: Request) -> Outcome {
        let mut sender = match self.sender(pool).await {
            Ok(sender) => sender,
            Err(cause) => return Err(Failure::unsent(cause, request)),
        };
        let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
        let absolute =
            Uri::builder().scheme("http").authority(host.as_bytes()).path_and_query(target).build();
        *request.uri_mut() = absolute.map_err(Failure::sent)?;
        match sender.try_send_request(request).await {
            Ok(response) => Ok(response.map(body::from_server)),
            Err(mut error) => Err(match error.take_message() {
                Some(request) => Failure::unsent(error.into_error(), request),
                None => Failure::sent(error.into_error()),
            }),
        }
    }

    async fn sender(&self, pool: &Arc<Pool>) -> std::io::Result<SendRequest<Body>> {
        let mut shared = self.0.lock().await;
        if let Some(sender) = shared.as_ref().filter(|sender| !sender.is_closed()) {
            return Ok(sender.clone());
        }
        let stream = TokioIo::new(pool.connect().await?.stream);
        let (sender, connection) =
            http2::handshake(TokioExecutor::new(), stream).await.map_err(std::io::Error::other)?;
        tokio::spawn(connection);
        Ok(shared.insert(sender).clone())
    }
}
