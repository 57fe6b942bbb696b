//! Why a call got no reply from its function.

use std::sync::Arc;
use std::time::Duration;

use funi_model::CallTimeout;
use funi_proxy::{Failure, Response, reply};
use http::header::RETRY_AFTER;
use http::{HeaderValue, StatusCode};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("cannot start: {0}")]
    Stalled(Arc<str>),
    #[error("was not ready within {0:?} (serving.timeout)")]
    NotReady(Duration),
    #[error("is busy: every replica is at its max_inflight")]
    Busy,
    #[error("has too many calls waiting")]
    Crowded,
    #[error("did not answer: {0}")]
    Failed(Failure),
    #[error("did not answer within {}", describe(*.0, *.1))]
    TimedOut(CallTimeout, Duration),
}

fn describe(timeout: CallTimeout, default: Duration) -> String {
    match timeout {
        CallTimeout::Exec(duration) => format!("{duration:?} (exec_timeout)"),
        CallTimeout::Write(duration) => format!("{duration:?} (write_timeout)"),
        CallTimeout::Unset | CallTimeout::Off => {
            format!("{default:?} (set exec_timeout to allow more)")
        }
    }
}

impl Refusal {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Stalled(_) | Self::Failed(_) => StatusCode::BAD_GATEWAY,
            Self::NotReady(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Busy | Self::Crowded => StatusCode::TOO_MANY_REQUESTS,
            Self::TimedOut(..) => StatusCode::GATEWAY_TIMEOUT,
        }
    }

    /// Whether the function may have seen the request.
    pub fn was_sent(&self) -> bool {
        matches!(self, Self::TimedOut(..) | Self::Failed(Failure { unsent: None, .. }))
    }

    pub fn response(&self, function: impl std::fmt::Display) -> Response {
        let mut response = reply::error(self.status(), format_args!("function {function} {self}"));
        response.headers_mut().insert(reply::INTERNAL, HeaderValue::from_static("proxy"));
        if self.status() == StatusCode::TOO_MANY_REQUESTS {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}
