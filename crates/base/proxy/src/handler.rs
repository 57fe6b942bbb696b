//! Anything that can take a call: a server to forward to, or a program to start.

use std::io;

use futures_util::future::BoxFuture;

use crate::body::{self, Body};

pub type Request = http::Request<Body>;
pub type Response = http::Response<Body>;
pub type Outcome = Result<Response, Failure>;

pub trait Handler: Send + Sync {
    /// Dropping the future, or the reply's body, cancels the call.
    fn call(&self, request: Request) -> BoxFuture<'_, Outcome>;
}

/// A call that got no reply.
#[derive(Debug, thiserror::Error)]
#[error("{}", root_cause(cause))]
pub struct Failure {
    pub cause: io::Error,
    /// The request, if no byte of it was sent. It is then safe to try elsewhere.
    pub unsent: Option<Box<Request>>,
}

impl Failure {
    pub fn sent(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { cause: io::Error::other(cause), unsent: None }
    }

    pub fn unsent(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>, request: Request) -> Self {
        Self { cause: io::Error::other(cause), unsent: Some(Box::new(request)) }
    }

    /// Whether the call failed because the caller's own request broke off.
    pub fn is_upload_error(&self) -> bool {
        body::is_upload_error(&self.cause)
    }
}

fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a dyn std::error::Error {
    error.source().map_or(error, root_cause)
}
