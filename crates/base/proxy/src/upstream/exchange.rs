//! One request and its reply on one connection. The request goes on being sent while the reply is read.

use std::future::poll_fn;
use std::io::{self, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode};
use http_body::{Body as _, Frame, SizeHint};
use parking_lot::Mutex;

use super::framing::Framing;
use super::head::{self, ReplyHead};
use super::pool::{Connection, Pool};
use crate::{Body, Failure, Outcome, Request, Response, body};

/// A request's body is gathered up to this size before it is written, so a small one leaves with its head.
const WRITE_SIZE: usize = 64 << 10;
/// How long a request is still sent to a server that has answered it already.
const LATE_UPLOAD: Duration = Duration::from_secs(30);

/// The connection of a 101 reply, which is passed on in the reply's extensions.
#[derive(Clone)]
pub(crate) struct Switched(Arc<Mutex<Option<Box<Connection>>>>);

impl Switched {
    pub(crate) fn take(self) -> Option<Box<Connection>> {
        self.0.lock().take()
    }
}

/// Whether the request can be sent a second time: its method is idempotent (RFC 9110, section 9.2.2), and its
/// body is small enough to stay in the output buffer.
pub(super) fn is_repeatable(request: &Request) -> bool {
    request.method().is_idempotent()
        && request.body().size_hint().exact().is_some_and(|length| length <= (WRITE_SIZE / 2) as u64)
}

pub(super) struct Exchange {
    connection: Box<Connection>,
    /// What is left of the request's body.
    upload: Option<Body>,
    is_chunked: bool,
    method: Method,
    is_reusable: bool,
    /// Whether the output buffer still holds the request from its first byte, in case the server has closed
    /// this reused connection. That ends with the first byte of the reply.
    keeps_request: bool,
}

impl Exchange {
    pub(super) fn begin(mut connection: Box<Connection>, request: Request, host: &HeaderValue) -> Self {
        let (head, body) = request.into_parts();
        let length = body.size_hint().exact();
        head::write_request(&head, length, host, &mut connection.output);
        let upload = (length != Some(0)).then_some(body);
        Self {
            keeps_request: connection.is_reused(),
            connection,
            upload,
            is_chunked: length.is_none(),
            method: head.method,
            is_reusable: true,
        }
    }

    pub(super) async fn response(mut self, pool: &Arc<Pool>) -> Outcome {
        let ReplyHead { status, headers, mut framing, keep_alive } = loop {
            let mut busy_poll = self.connection.busy_poll;
            let head = busy_poll.wait(|cx| self.poll_head(cx)).await;
            self.connection.busy_poll = busy_poll;
            let cause = match head {
                Ok(head) => break head,
                Err(cause) => cause,
            };
            if !(self.keeps_request && self.move_to_new_connection(pool).await) {
                return Err(Failure { cause, unsent: None });
            }
        };
        self.is_reusable &= keep_alive;
        let mut response = Response::default();
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        if status == StatusCode::SWITCHING_PROTOCOLS {
            response.extensions_mut().insert(Switched(Arc::new(Mutex::new(Some(self.connection)))));
            return Ok(response);
        }
        *response.body_mut() =
            if framing == Framing::Length(self.connection.input.len() as u64) || framing == Framing::ENDED {
                // Most replies arrive whole with their head.
                let whole = framing.take(&mut self.connection.input).map_err(Failure::sent)?;
                self.finish();
                whole.map(body::full).unwrap_or_default()
            } else {
                Body::new(ReplyBody { exchange: Some(self), framing })
            };
        Ok(response)
    }

    /// After a reused connection ended without a byte of reply. Returns whether the request is sent again.
    async fn move_to_new_connection(&mut self, pool: &Arc<Pool>) -> bool {
        pool.note_unannounced_close();
        if !self.method.is_idempotent() && self.connection.written > 0 {
            return false;
        }
        let Ok(mut fresh) = Box::pin(pool.connect()).await else { return false };
        fresh.output = std::mem::take(&mut self.connection.output);
        (self.connection, self.is_reusable, self.keeps_request) = (fresh, true, false);
        true
    }

    fn poll_head(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<ReplyHead>> {
        let _ = self.poll_send(cx)?;
        loop {
            if !self.connection.input.is_empty() {
                self.keeps_request = false;
                if let Some(head) = head::read_reply(&mut self.connection.input, self.method == Method::HEAD)?
                {
                    return Poll::Ready(Ok(head));
                }
            }
            if ready!(self.connection.poll_read(cx))? == 0 {
                return Poll::Ready(Err(closed("before it replied")));
            }
        }
    }

    /// Sends what it can of the request. It fails only if the request's own body does.
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            let is_waiting = self.gather(cx).inspect_err(|_| self.keeps_request = false)?;
            if ready!(self.connection.poll_write(cx)).is_err() {
                // A server may reply, and close, without reading it all. The next read shows which.
                self.is_reusable = false;
                if self.keeps_request {
                    return Poll::Ready(Ok(()));
                }
                self.upload = None;
            }
            self.keeps_request &= self.connection.output.len() < WRITE_SIZE;
            if !self.keeps_request {
                self.connection.clear_output();
            }
            match self.upload {
                None => return Poll::Ready(Ok(())),
                Some(_) if is_waiting => return Poll::Pending,
                Some(_) => {}
            }
        }
    }

    /// Moves the request's body to the output, and returns whether it waits for more of the body.
    fn gather(&mut self, cx: &mut Context<'_>) -> io::Result<bool> {
        let output = &mut self.connection.output;
        while let Some(upload) = self.upload.as_mut().filter(|_| output.len() < WRITE_SIZE) {
            let Poll::Ready(frame) = Pin::new(&mut *upload).poll_frame(cx)? else { return Ok(true) };
            let has_ended = frame.is_none() || upload.is_end_stream();
            match frame.and_then(|frame| frame.into_data().ok()).filter(|data| !data.is_empty()) {
                Some(data) if self.is_chunked => {
                    write!(output, "{:x}\r\n", data.len())?;
                    output.extend_from_slice(&data);
                    output.extend_from_slice(b"\r\n");
                }
                Some(data) => output.extend_from_slice(&data),
                None => {}
            }
            if has_ended {
                output.extend_from_slice(if self.is_chunked { b"0\r\n\r\n" } else { b"" });
                self.upload = None;
            }
        }
        Ok(false)
    }

    /// Sends the rest of the request, or returns the connection to its pool, once the reply has ended.
    fn finish(mut self) {
        if self.upload.is_some() || self.connection.written < self.connection.output.len() {
            tokio::spawn(tokio::time::timeout(LATE_UPLOAD, poll_fn(move |cx| self.poll_send(cx))));
        } else if self.is_reusable {
            self.connection.release();
        }
    }
}

fn closed(when: &str) -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, format!("it closed the connection {when}"))
}

/// Dropping this before its end closes the connection, which tells the server that the caller has left.
struct ReplyBody {
    exchange: Option<Exchange>,
    framing: Framing,
}

impl http_body::Body for ReplyBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Self { exchange: slot, framing } = self.get_mut();
        let Some(exchange) = slot else { return Poll::Ready(None) };
        let _ = exchange.poll_send(cx)?;
        let data = loop {
            let data = framing.take(&mut exchange.connection.input)?;
            if data.is_some() || *framing == Framing::ENDED {
                break data;
            }
            match ready!(exchange.connection.poll_read(cx))? {
                0 if *framing == Framing::UntilClose => *framing = Framing::ENDED,
                0 => return Poll::Ready(Some(Err(closed("before its reply ended")))),
                _ => {}
            }
        };
        if let Some(exchange) = slot.take_if(|_| *framing == Framing::ENDED) {
            exchange.finish();
        }
        Poll::Ready(data.map(|data| Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.exchange.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.framing {
            Framing::Length(left) => SizeHint::with_exact(left),
            _ => SizeHint::new(),
        }
    }
}
