//! One try at one queued call.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use funi_backend::{Lease, QueuedCall, Verdict};
use funi_gateway::{Refusal, Route};
use funi_proxy::body::{self, ReadError};
use funi_proxy::{Failure, Response, reply};
use http::{HeaderName, StatusCode};
use http_body_util::BodyExt;
use jiff::Timestamp;

use crate::callback::CALLBACK_URL;
use crate::event::Event;
use crate::{Dispatcher, retry};

pub(crate) const RETRY: HeaderName = HeaderName::from_static("x-retry");
pub(crate) const RETRY_MAX: HeaderName = HeaderName::from_static("x-retry-max");

/// For a function that sets no timeout. Nobody holds a connection for the call, so it may be a long job.
const DEFAULT_TIMEOUT: Duration = Duration::from_hours(1);
/// The most of a reply that is held for a callback.
const REPLY_LIMIT: usize = 16 << 20;

pub(crate) type Reply = http::Response<Bytes>;

impl Dispatcher {
    pub(crate) async fn deliver(self: Arc<Self>, Lease { call, failures, receipt }: Lease) {
        let verdict = tokio::select! {
            biased;
            verdict = self.try_once(&call, failures + 1) => verdict,
            () = receipt.cancelled() => return,
        };
        if let Verdict::Dead(reason) = &verdict {
            tracing::warn!(function = %call.function, "async call {} is now a dead letter: {reason}", call.id);
        }
        receipt.settle(verdict).await;
    }

    async fn try_once(&self, call: &QueuedCall, attempt: u32) -> Verdict {
        let Some(mut request) = call.request.read() else { return Verdict::Dead("it cannot be read".into()) };
        let Some(route) = self.gateway.route(&call.function) else {
            return Verdict::Dead("its function was removed".into());
        };
        let function = route.function();
        if let Some(event) = Event::read(&request) {
            let policy =
                function.workload.events.as_ref().map_or(&function.workload.retry, |events| &events.retry);
            return retry::judge_event(
                policy,
                attempt,
                Box::pin(self.offer(&route, &event, attempt)).await.map(drop),
            );
        }
        let policy = &function.workload.retry;
        request.headers_mut().insert(RETRY, attempt.into());
        request.headers_mut().insert(RETRY_MAX, policy.attempts.into());

        let wants_reply = request.headers().contains_key(CALLBACK_URL);
        let reply = match self::call(
            &route,
            request.clone(),
            DEFAULT_TIMEOUT,
            if wants_reply { REPLY_LIMIT + 1 } else { 0 },
        )
        .await
        {
            // Not a 502, which would run a call again that has done its work.
            Ok(reply) if reply.body().len() > REPLY_LIMIT && reply.status().is_success() => {
                let cause = format!("the reply cannot be passed on: {}", ReadError::TooLarge(REPLY_LIMIT));
                whole(reply::error(StatusCode::INSUFFICIENT_STORAGE, cause)).await
            }
            Ok(reply) => reply,
            Err(refusal) => whole(refusal.response(&call.function)).await,
        };
        let mut verdict = retry::judge(policy, attempt, reply.status(), reply.headers(), Timestamp::now());
        if let Verdict::Dead(reason) = &mut verdict
            && reply.extensions().get::<FromPlatform>().is_some()
        {
            *reason = format!("{reason}: {}", String::from_utf8_lossy(reply.body()).trim_end());
        }
        if wants_reply && !matches!(verdict, Verdict::RetryAfter(_)) {
            self.call_back(call, request.headers(), reply).await;
        }
        verdict
    }
}

/// Marks a reply whose text is the platform's own, and so is fit for a log.
#[derive(Clone)]
struct FromPlatform;

/// Calls once a replica is free, and keeps `most` bytes of the reply, with its trailers among its headers. All
/// of it is read in any case, since only then has the call succeeded.
pub(crate) async fn call(
    route: &Arc<Route>,
    request: http::Request<Bytes>,
    patience: Duration,
    most: usize,
) -> Result<Reply, Refusal> {
    let (mut head, mut content) = loop {
        match route.invoke(request.clone().map(body::full), patience).await {
            // Waiting for a free replica is what a queue is for, and no failure.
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

async fn whole(response: Response) -> Reply {
    let (mut head, content) = response.into_parts();
    head.extensions.insert(FromPlatform);
    Reply::from_parts(head, body::read(content, REPLY_LIMIT).await.unwrap_or_default())
}
