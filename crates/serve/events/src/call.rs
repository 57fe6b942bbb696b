//! Calls a function on behalf of a queue or an input, and reads its whole reply.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use funi_gateway::{Refusal, Route};
use funi_proxy::{Failure, body};
use http::HeaderName;
use http_body_util::BodyExt;

/// The number of the attempt, counting from 1.
pub(crate) const RETRY: HeaderName = HeaderName::from_static("x-retry");
pub(crate) const RETRY_MAX: HeaderName = HeaderName::from_static("x-retry-max");

pub(crate) type Reply = http::Response<Bytes>;

/// Calls the function once a replica is free. It keeps the first `most` bytes of the reply, and adds the trailers to the
/// headers. The reply is always read to its end, because only then has the call succeeded.
pub(crate) async fn call(
    route: &Arc<Route>,
    request: http::Request<Bytes>,
    default_timeout: Duration,
    most: usize,
) -> Result<Reply, Refusal> {
    let (mut head, mut content) = loop {
        match route.invoke(request.clone().map(body::full), default_timeout).await {
            // A call that only waited in vain for a free replica has not failed, so it waits again.
            Err(Refusal::Busy) => {}
            Err(Refusal::TooManyWaiting) => tokio::time::sleep(Duration::from_secs(1)).await,
            outcome => break outcome?.into_parts(),
        }
    };
    let mut kept = Vec::new();
    while let Some(frame) = content.frame().await {
        match frame.map_err(|error| Refusal::Failed(Failure::sent(error)))?.into_data() {
            Ok(data) => kept.extend_from_slice(&data[..data.len().min(most - kept.len())]),
            Err(frame) => head.headers.extend(frame.into_trailers().unwrap_or_default()),
        }
    }
    Ok(Reply::from_parts(head, kept.into()))
}
