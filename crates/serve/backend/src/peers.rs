//! The other gateways that serve the same functions.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use funi_model::Id;
use tokio::sync::watch;

/// What one gateway, or all of them, saw of a function since the last exchange.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    /// Calls that ended, for each second.
    pub rate: f64,
    /// Those of them that failed.
    pub errors: f64,
    /// The seconds that those of one second took together.
    pub time: f64,
    pub slowest: Duration,
    /// The mean number of calls that were in flight or waiting.
    pub concurrency: f64,
    /// Time since the last call ended. Zero while there is one.
    pub idle: Duration,
}

pub type Load = HashMap<Id, Activity>;

#[async_trait]
pub trait Peers: Send + Sync {
    /// Publishes this gateway's load. Returns the sum over all gateways.
    async fn exchange(&self, own: Load) -> Load;

    /// Whether this process leads, and so scales. At most one does, and for some seconds none may. Where that can never
    /// change, the sender is gone.
    fn leading(&self) -> watch::Receiver<bool>;
}
