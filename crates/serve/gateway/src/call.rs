//! Counts a call from its arrival to the end of its reply, wherever it is dropped.

use std::sync::Arc;

use funi_backend::Function;
use funi_proxy::{CallGuard, Interruption};
use http::StatusCode;
use tokio::time::Instant;

use crate::route::{Route, Slot};
use crate::timeout::Timeout;

pub(crate) struct Call {
    route: Arc<Route>,
    pub(crate) start: Instant,
    /// The status to count. A call that is dropped without one was left by its caller.
    pub(crate) status: Option<StatusCode>,
}

impl Call {
    pub(crate) fn begin(route: &Arc<Route>) -> (Self, Arc<Function>) {
        let start = Instant::now();
        let function = route.begin_call(start);
        (Self { route: Arc::clone(route), start, status: None }, function)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.route.end_call(self.status.unwrap_or_else(funi_proxy::reply::caller_left), self.start);
    }
}

/// A call whose reply has begun.
pub(crate) struct Replying {
    pub(crate) _slot: Slot,
    pub(crate) call: Call,
    pub(crate) timeout: Timeout,
}

impl CallGuard for Replying {
    fn interrupted(&mut self, cause: Interruption<'_>) {
        self.call.status = Some(cause.status());
        let id = &self.call.route.id;
        match cause {
            Interruption::DeadlinePassed => {
                tracing::warn!(function = %id, "did not finish its reply within {}", self.timeout);
            }
            Interruption::FunctionFailed(error) => {
                tracing::warn!(function = %id, "did not finish its reply: {error}");
            }
        }
    }
}
