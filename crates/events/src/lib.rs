//! The one loop that delivers queued calls: lease, call, then acknowledge, retry or give up.

mod accept;
mod callback;
mod delivery;
mod dispatch;
mod retry;

use std::sync::Arc;

use funi_gateway::Gateway;
use funi_platform::Queue;

pub use callback::CallbackRules;

use self::callback::Callbacks;

/// Takes asynchronous calls, and delivers them.
pub struct Dispatcher {
    gateway: Arc<Gateway>,
    queue: Arc<dyn Queue>,
    callbacks: Callbacks,
}

impl Dispatcher {
    pub fn new(gateway: Arc<Gateway>, queue: Arc<dyn Queue>, rules: CallbackRules) -> Arc<Self> {
        Arc::new(Self { gateway, queue, callbacks: Callbacks::new(rules) })
    }
}
