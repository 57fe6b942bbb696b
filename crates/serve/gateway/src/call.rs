//! Guards that keep a route's counts right, wherever a call is dropped.

use std::sync::Arc;

use funi_backend::{Endpoint, Function};
use http::StatusCode;
use tokio::time::Instant;

use crate::Route;

/// A call, from its arrival to the end of its reply.
pub(crate) struct Call {
    route: Arc<Route>,
    pub(crate) start: Instant,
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

/// A call's place on a replica.
pub(crate) struct Seat {
    route: Arc<Route>,
    pub(crate) endpoint: Endpoint,
}

impl Seat {
    pub(crate) fn new(route: &Arc<Route>, endpoint: Endpoint) -> Self {
        Self { route: Arc::clone(route), endpoint }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.route.leave_seat(&self.endpoint.id);
    }
}
