//! The one body type of requests and replies.

use std::error::Error;
use std::io;

use bytes::Bytes;
use futures_util::Stream;
use http_body::{Body as _, Frame};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited, StreamBody};
use hyper::body::Incoming;

/// An error from a reply's body aborts the connection, so a cut reply never looks whole.
pub type Body = UnsyncBoxBody<Bytes, io::Error>;

pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

/// A reply that hyper's client has received.
pub(crate) fn from_server(body: Incoming) -> Body {
    if body.is_end_stream() { Body::default() } else { body.map_err(io::Error::other).boxed_unsync() }
}

/// A request's body, whose errors are marked as the caller's. `guard` is dropped with it.
pub(crate) fn from_caller(body: Incoming, guard: impl Send + 'static) -> Body {
    let mark = move |error| {
        let _owned_by_this_closure = &guard;
        upload_error(error)
    };
    body.map_err(mark).boxed_unsync()
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct UploadError(Box<dyn Error + Send + Sync>);

pub(crate) fn upload_error(cause: impl Into<Box<dyn Error + Send + Sync>>) -> io::Error {
    io::Error::other(UploadError(cause.into()))
}

/// Whether the cause is that the caller's request broke off, which is no error of the function.
pub(crate) fn is_upload_error(error: &(dyn Error + 'static)) -> bool {
    // The `source` of an `io::Error` skips the error that it wraps.
    let inner = match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &dyn Error),
        None => error.source(),
    };
    error.is::<UploadError>() || inner.is_some_and(is_upload_error)
}

pub fn stream(chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Body {
    StreamBody::new(futures_util::TryStreamExt::map_ok(chunks, Frame::data)).boxed_unsync()
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the body is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("the body broke off: {0}")]
    Broken(io::Error),
}

/// Reads a whole body. One that announces more than `limit` bytes is refused unread.
pub async fn read(body: Body, limit: usize) -> Result<Bytes, ReadError> {
    if body.size_hint().lower() > limit as u64 {
        return Err(ReadError::TooLarge(limit));
    }
    match Limited::new(body, limit).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(ReadError::TooLarge(limit)),
        Err(error) => Err(ReadError::Broken(io::Error::other(error))),
    }
}
