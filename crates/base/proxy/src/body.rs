//! The one body type of requests and replies.

use std::io;

use bytes::Bytes;
use futures_util::Stream;
use http_body::{Body as _, Frame};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited, StreamBody};

/// An error from a reply's body aborts the connection, so a cut reply never looks whole.
pub type Body = UnsyncBoxBody<Bytes, io::Error>;

pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

pub fn incoming(body: hyper::body::Incoming) -> Body {
    if body.is_end_stream() { Body::default() } else { body.map_err(io::Error::other).boxed_unsync() }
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
