//! Replies that the platform writes itself.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderName, HeaderValue, StatusCode};

use crate::body::{self, ReadError};
use crate::{Body, Response};

/// Marks an error as the platform's and not the function's.
pub const INTERNAL: HeaderName = HeaderName::from_static("x-openfaas-internal");

/// The value of [`INTERNAL`] on a replica's 429 for a call beyond its `max_inflight`, which it has not begun.
pub const REPLICA_FULL: HeaderValue = HeaderValue::from_static("faas-middleware");

pub const PLAIN_TEXT: HeaderValue = HeaderValue::from_static("text/plain; charset=utf-8");

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Body::default());
    *response.status_mut() = status;
    response
}

pub fn typed(status: StatusCode, content_type: HeaderValue, content: impl Into<Bytes>) -> Response {
    let mut response = empty(status).map(|_| body::full(content));
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

/// Messages quote what callers sent, so browsers are told not to read them as anything but text.
pub fn text(status: StatusCode, message: impl Into<Bytes>) -> Response {
    let mut response = typed(status, PLAIN_TEXT, message);
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// One line of text that says what went wrong.
pub fn error(status: StatusCode, cause: impl std::fmt::Display) -> Response {
    text(status, format!("{cause}\n"))
}

pub fn unreadable(cause: &ReadError) -> Response {
    match cause {
        ReadError::TooLarge(_) => error(StatusCode::PAYLOAD_TOO_LARGE, cause),
        ReadError::Broken(_) => error(StatusCode::BAD_REQUEST, cause),
    }
}

/// The status under which a call is counted if its caller left before the reply began, as in nginx.
pub fn caller_left() -> StatusCode {
    StatusCode::from_u16(499).unwrap_or_default()
}
