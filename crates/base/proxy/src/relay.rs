//! Carries a reply back to its caller, as a body or as a tunnel, and knows when the call has ended.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::StatusCode;
use http_body::{Frame, SizeHint};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, Sleep, sleep_until, timeout_at};

use crate::spool::{self, Replying};
use crate::upstream::Switched;
use crate::{Body, Handler, Outcome, Request, Response};

/// When a call is given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadline {
    Never,
    /// The reply must have begun by then, and may stream for as long as it likes.
    FirstByte(Instant),
    /// The reply must have ended by then.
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
    pub fn reply(
        self,
        mut response: Response,
        deadline: Deadline,
        guard: impl Send + Unpin + 'static,
    ) -> Response {
        self.replying.inspect(Replying::set);
        let deadline = deadline.for_body();
        if response.status() == StatusCode::SWITCHING_PROTOCOLS
            && let Some(caller) = self.upgrade
            && let Some(function) = response.extensions_mut().remove()
        {
            let tunnel = tunnel(caller, function);
            tokio::spawn(async move {
                // However a tunnel ends, both of its sides are closed, and that is all they can be told.
                let _ = match deadline {
                    Some(at) => timeout_at(at, tunnel).await.ok(),
                    None => Some(tunnel.await),
                };
                drop(guard);
            });
            return response;
        }
        response.map(|body| Body::new(GuardedBody { body, deadline, timer: None, _guard: guard }))
    }
}

/// Fails a body that has not ended by `at`.
pub fn cut_at(body: Body, at: Instant) -> Body {
    Body::new(GuardedBody { body, deadline: Some(at), timer: None, _guard: () })
}

async fn tunnel(caller: OnUpgrade, function: Switched) -> io::Result<()> {
    let mut caller = TokioIo::new(caller.await.map_err(io::Error::other)?);
    let mut function = function.take().ok_or(io::ErrorKind::NotConnected)?;
    caller.write_all(&function.input).await?;
    tokio::io::copy_bidirectional(&mut caller, &mut function.stream).await.map(drop)
}

#[derive(Debug, thiserror::Error)]
#[error("the deadline passed before the body ended")]
struct Cut;

struct GuardedBody<G> {
    body: Body,
    deadline: Option<Instant>,
    /// Made on the first wait, since most bodies arrive with their head.
    timer: Option<Pin<Box<Sleep>>>,
    _guard: G,
}

impl<G: Unpin> http_body::Body for GuardedBody<G> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Some(at) = self.deadline else { return Pin::new(&mut self.body).poll_frame(cx) };
        if Instant::now() >= at {
            return Poll::Ready(Some(Err(io::Error::other(Cut))));
        }
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        if frame.is_ready() {
            return frame;
        }
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(at)));
        timer.as_mut().poll(cx).map(|()| Some(Err(io::Error::other(Cut))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
