//! The one loop that delivers async calls, cron ticks and brokers' messages: lease, call, then acknowledge,
//! retry or give up. Also the outputs that functions send to.

mod accept;
pub mod brokers;
mod callback;
mod cloud_event;
mod component;
mod delivery;
mod dispatch;
mod event;
mod grpc;
mod inputs;
mod outputs;
mod protocol;
mod retry;

use std::sync::Arc;

use funi_backend::Backend;
use funi_gateway::Gateway;
use tokio_util::sync::CancellationToken;

pub use self::callback::CallbackRules;
use self::callback::Callbacks;
pub use self::inputs::{Demand, Faults};
pub use self::outputs::Sidecar;

/// Takes async calls and events, and delivers them.
pub struct Dispatcher {
    gateway: Arc<Gateway>,
    backend: Backend,
    callbacks: Callbacks,
    board: inputs::Board,
    subscriptions: protocol::Subscriptions,
}

impl Dispatcher {
    pub fn new(gateway: Arc<Gateway>, backend: Backend, rules: CallbackRules) -> Arc<Self> {
        let (board, subscriptions) = Default::default();
        Arc::new(Self { gateway, backend, callbacks: Callbacks::new(rules), board, subscriptions })
    }

    /// Delivers until `stop` is cancelled, and returns once the calls under way have been settled. Dropping
    /// it gives those calls back to their queues and brokers.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        tokio::join!(Arc::clone(&self).run_queues(stop.clone()), self.run_inputs(stop));
    }
}
