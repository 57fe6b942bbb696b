//! The one way to call a function, for HTTP callers and for deliveries alike.

use std::sync::Arc;
use std::time::Duration;

use funi_backend::ReplicaId;
use funi_model::{CallTimeout, Workload};
use funi_proxy::headers::{self, DURATION_SECONDS};
use funi_proxy::{Deadline, Failure, Peer, Relay, Request, Response, body, reply};
use http::StatusCode;
use http_body::Body as _;
use tokio::time::Instant;

use crate::call::{Call, Seat};
use crate::route::SEAT_WAIT;
use crate::{Refusal, Route, Stamp};

/// For an HTTP caller.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// A replica that refuses connections has usually just ended, and is withdrawn within milliseconds. The
/// pause before each new try doubles from one millisecond up to this.
const LONGEST_PAUSE: Duration = Duration::from_millis(512);

/// A process that ends closes its connections a moment before its port. A failure is held back for this
/// long, so that the caller's next call is not accepted by the dying replica and lost with it.
const DYING_TIME: Duration = Duration::from_millis(25);

/// The largest body that is kept, to be sent again if a replica is full.
const REPLAY_LIMIT: usize = 1 << 20;

impl Route {
    /// Answers an HTTP caller. The request's URL is already the one that the function should see.
    pub async fn serve(self: &Arc<Self>, mut request: Request, peer: Peer) -> Response {
        let stamp = Stamp::request(request.headers_mut(), peer);
        let mut response =
            self.invoke(request, DEFAULT_TIMEOUT).await.unwrap_or_else(|refusal| refusal.response(&self.id));
        stamp.response(&mut response);
        response
    }

    /// Wakes the function if it sleeps, and calls its least busy replica. The call counts as active until
    /// the reply's body is dropped. `patience` is how long a function that sets no timeout may take to begin
    /// its reply.
    pub async fn invoke(
        self: &Arc<Self>,
        mut request: Request,
        patience: Duration,
    ) -> Result<Response, Refusal> {
        let (mut call, function) = Call::begin(self);
        let relay = Relay::new(&mut request);
        let workload = &function.workload;
        let is_replayable = workload.max_inflight.is_some()
            && request.body().size_hint().exact().is_some_and(|length| length <= REPLAY_LIMIT as u64);
        let outcome = if is_replayable {
            Box::pin(self.send_until_taken(request, workload, patience)).await
        } else {
            self.send(request, workload, patience, None).await
        };
        match outcome {
            Ok((mut response, seat, deadline)) => {
                call.status = Some(response.status());
                response
                    .headers_mut()
                    .entry(DURATION_SECONDS)
                    .or_insert_with(|| headers::seconds(call.start.elapsed()));
                Ok(relay.reply(response, deadline, (seat, call)))
            }
            Err(refusal) => {
                call.status = Some(refusal.status());
                if refusal.was_sent() {
                    tracing::warn!(function = %self.id, "{refusal}");
                }
                Err(refusal)
            }
        }
    }

    /// Other gateways' calls may fill a replica that seems free from here. A call that it refuses goes to the
    /// next, for as long as it would wait for a seat.
    async fn send_until_taken(
        self: &Arc<Self>,
        request: Request,
        workload: &Workload,
        patience: Duration,
    ) -> Result<(Response, Seat, Deadline), Refusal> {
        let (head, content) = request.into_parts();
        let content = body::read(content, REPLAY_LIMIT).await;
        let request =
            http::Request::from_parts(head, content.map_err(|error| Refusal::Failed(Failure::sent(error)))?);
        let (mut refused_by, mut give_up, mut pause) = (None, None, Duration::from_millis(1));
        loop {
            let (response, seat, deadline) =
                self.send(request.clone().map(body::full), workload, patience, refused_by).await?;
            if response.status() != StatusCode::TOO_MANY_REQUESTS
                || response.headers().get(reply::INTERNAL) != Some(&reply::REPLICA_FULL)
            {
                return Ok((response, seat, deadline));
            }
            if Instant::now() >= *give_up.get_or_insert_with(|| Instant::now() + SEAT_WAIT) {
                return Err(Refusal::Busy);
            }
            refused_by = Some(seat.endpoint.id.clone());
            drop((response, seat));
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE / 4);
        }
    }

    async fn send(
        self: &Arc<Self>,
        mut request: Request,
        workload: &Workload,
        patience: Duration,
        mut refused_by: Option<ReplicaId>,
    ) -> Result<(Response, Seat, Deadline), Refusal> {
        let mut pause = Duration::from_millis(1);
        loop {
            let seat = self.take_seat(refused_by.as_ref()).await?;
            let deadline = deadline(workload, patience);
            match deadline.call(seat.endpoint.handler.as_ref(), request).await {
                Some(Ok(response)) => return Ok((response, seat, deadline)),
                Some(Err(Failure { unsent: Some(unsent), .. })) if pause <= LONGEST_PAUSE => {
                    request = *unsent;
                }
                Some(Err(failure)) => {
                    tokio::time::sleep(DYING_TIME).await;
                    return Err(Refusal::Failed(failure));
                }
                None => {
                    self.replicas.report_overrun(&self.id, &seat.endpoint.id);
                    return Err(Refusal::TimedOut(workload.timeouts.call, patience));
                }
            }
            refused_by = Some(seat.endpoint.id.clone());
            drop(seat);
            tokio::time::sleep(pause).await;
            pause *= 2;
        }
    }
}

/// Runs from the moment that a replica gets the call: the wait for a wake has a limit of its own.
fn deadline(workload: &Workload, patience: Duration) -> Deadline {
    let after = |duration| Instant::now().checked_add(duration);
    match workload.timeouts.call {
        CallTimeout::Exec(limit) | CallTimeout::Write(limit) => after(limit).map(Deadline::LastByte),
        // An image may carry its timeouts inside, where the gateway cannot see them.
        CallTimeout::Unset if !workload.code.is_image() => after(patience).map(Deadline::FirstByte),
        CallTimeout::Unset | CallTimeout::Off => None,
    }
    .unwrap_or(Deadline::Never)
}
