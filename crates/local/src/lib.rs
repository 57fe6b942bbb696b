//! The backend for one machine: a cluster of one, whose replicas are processes.

mod code;
mod launch;
mod logs;
mod probe;
mod replica;
mod replicas;
mod revision;
mod state;
mod store;
mod supervisor;
mod watchers;

use async_trait::async_trait;
use funi_platform::{Load, Peers};

pub use launch::{Machine, StarlarkProcesses};
pub use replicas::LocalReplicas;
pub use revision::code_files;
pub use state::{StateError, StateFolder};
pub use store::{Difference, LocalStore};

/// The only gateway, and so the leader.
pub struct Alone;

#[async_trait]
impl Peers for Alone {
    async fn exchange(&self, own: Load) -> Option<Load> {
        Some(own)
    }
}
