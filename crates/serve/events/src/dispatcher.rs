//! The state that accepting and delivering share.

use std::sync::Arc;

use funi_backend::Backend;
use funi_gateway::Gateway;
use funi_model::Id;

use crate::callback_rules::{CallbackRules, Callbacks};
use crate::demand::{Demand, Demands};
use crate::protocol::Subscriptions;
use crate::queue_health::QueueHealth;

/// Takes async calls and events, and delivers them.
pub struct Dispatcher {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) backend: Backend,
    pub(crate) callbacks: Callbacks,
    pub(crate) demands: Demands,
    pub(crate) queue_health: QueueHealth,
    pub(crate) subscriptions: Subscriptions,
}

impl Dispatcher {
    pub fn new(gateway: Arc<Gateway>, backend: Backend, rules: CallbackRules) -> Arc<Self> {
        let (demands, queue_health, subscriptions) = Default::default();
        Arc::new(Self {
            gateway,
            backend,
            callbacks: Callbacks::new(rules),
            demands,
            queue_health,
            subscriptions,
        })
    }

    /// What the function's scalers ask for. It is `None` if none of them has been active yet.
    pub fn demand(&self, function: &Id) -> Option<Demand> {
        self.demands.get(function)
    }
}
