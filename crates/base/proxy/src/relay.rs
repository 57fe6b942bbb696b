//! Carries a reply back to its caller, as a body or as a tunnel, and knows when the call has ended.

mod tunnel;
mod websocket;

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::StatusCode;
use http::header::UPGRADE;
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::upgrade::OnUpgrade;
use tokio::time::{Instant, Sleep, sleep_until, timeout_at};

use crate::spool::{self, Replying};
use crate::{Body, Handler, Outcome, Request, Response, body};

/// When a call is given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadline {
    Never,
    /// The reply must have begun by then, and may stream for as long as it likes.
    FirstByte(Instant),
    /// The reply must have ended by then. A WebSocket only has to be open by then.
    LastByte(Instant),
}

impl Deadline {
    /// Calls `handler`. `None` means that the deadline passed, and the call was cancelled.
    pub async fn call(self, handler: &dyn Handler, request: Request) -> Option<Outcome> {
        match self {
            Self::Never => Some(handler.call(request).await),
            Self::FirstByte(at) | Self::LastByte(at) => timeout_at(at, handler.call(request)).await.ok(),
        }
    }

    fn for_body(self) -> Option<Instant> {
        match self {
            Self::LastByte(at) => Some(at),
            Self::Never | Self::FirstByte(_) => None,
        }
    }
}

/// Why a reply that had begun did not reach its end. A caller that leaves is not one of the causes.
#[derive(Clone, Copy, Debug)]
pub enum Interruption<'a> {
    DeadlinePassed,
    FunctionFailed(&'a io::Error),
}

impl Interruption<'_> {
    /// The status under which the call is counted, in place of the one that the caller got.
    pub fn status(self) -> StatusCode {
        match self {
            Self::DeadlinePassed => StatusCode::GATEWAY_TIMEOUT,
            Self::FunctionFailed(_) => StatusCode::BAD_GATEWAY,
        }
    }
}

/// Stands for a call in flight, and is dropped when the call ends.
pub trait CallGuard: Send + Unpin + 'static {
    fn interrupted(&mut self, cause: Interruption<'_>);
}

impl CallGuard for () {
    fn interrupted(&mut self, _: Interruption<'_>) {}
}

/// The caller's side of a call.
pub struct Relay {
    upgrade: Option<OnUpgrade>,
    replying: Option<Replying>,
}

impl Relay {
    pub fn new(request: &mut Request) -> Self {
        Self { upgrade: request.extensions_mut().remove(), replying: spool::attach(request.body_mut()) }
    }

    /// Keeps `guard` until the body or tunnel has ended, the deadline has cut it, or the caller has left.
    pub fn reply(self, mut response: Response, deadline: Deadline, mut guard: impl CallGuard) -> Response {
        self.replying.inspect(Replying::set);
        let deadline = deadline.for_body();
        if response.status() == StatusCode::SWITCHING_PROTOCOLS
            && let Some(caller) = self.upgrade
            && let Some(function) = response.extensions_mut().remove()
        {
            let protocol = response.headers().get(UPGRADE);
            let is_websocket =
                protocol.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"websocket"));
            let tunnel = tunnel::run(caller, function, is_websocket);
            tokio::spawn(async move {
                let outcome = match deadline.filter(|_| !is_websocket) {
                    Some(at) => timeout_at(at, tunnel).await,
                    None => Ok(tunnel.await),
                };
                match outcome {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => guard.interrupted(Interruption::FunctionFailed(&error)),
                    Err(_) => guard.interrupted(Interruption::DeadlinePassed),
                }
            });
            return response;
        }
        response.map(|body| Body::new(GuardedBody { body, deadline, timer: None, guard }))
    }
}

/// Fails a request's body if it has not ended by `at`.
pub fn limit_upload(body: Body, at: Instant) -> Body {
    Body::new(GuardedBody { body, deadline: Some(at), timer: None, guard: () }.map_err(body::upload_error))
}

#[derive(Debug, thiserror::Error)]
#[error("the deadline passed before the body ended")]
struct DeadlinePassed;

struct GuardedBody<G> {
    body: Body,
    deadline: Option<Instant>,
    /// Created on the first wait, since most bodies arrive with their head and need no timer.
    timer: Option<Pin<Box<Sleep>>>,
    guard: G,
}

impl<G> GuardedBody<G> {
    fn poll_in_time(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<io::Result<Frame<Bytes>>>, DeadlinePassed>> {
        if self.deadline.is_some_and(|at| Instant::now() >= at) {
            return Poll::Ready(Err(DeadlinePassed));
        }
        match (http_body::Body::poll_frame(Pin::new(&mut self.body), cx), self.deadline) {
            (Poll::Pending, Some(at)) => {
                let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(at)));
                timer.as_mut().poll(cx).map(|()| Err(DeadlinePassed))
            }
            (frame, _) => frame.map(Ok),
        }
    }
}

impl<G: CallGuard> http_body::Body for GuardedBody<G> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Poll::Ready(match ready!(self.poll_in_time(cx)) {
            Ok(Some(Err(error))) if !body::is_upload_error(&error) => {
                self.guard.interrupted(Interruption::FunctionFailed(&error));
                Some(Err(error))
            }
            Ok(frame) => frame,
            Err(late) => {
                self.guard.interrupted(Interruption::DeadlinePassed);
                Some(Err(io::Error::other(late)))
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
