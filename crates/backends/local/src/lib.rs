//! The backend for one machine: a cluster of one, whose replicas are processes.

mod code;
mod database;
mod launch;
mod logs;
mod probe;
mod queue;
mod replica;
mod replicas;
mod revision;
mod runs;
mod state;
mod store;
mod supervisor;
mod usage;

use async_trait::async_trait;
pub use code::choose_code;
pub use database::{Database, DatabaseError};
use funi_backend::{Load, Peers};
pub use launch::{
    Containers, Door, Failure, Machine, RunOptions, SidecarMaker, StarlarkProcesses, listen_ahead,
};
pub use queue::LocalQueue;
pub use replicas::LocalReplicas;
pub use revision::code_files;
pub use runs::Runner;
pub use state::{StateError, StateFolder};
pub use store::{Difference, LocalStore};
use tokio::sync::watch;

/// The only gateway, and so the leader.
pub struct Alone;

#[async_trait]
impl Peers for Alone {
    async fn exchange(&self, own: Load) -> Load {
        own
    }

    fn leading(&self) -> watch::Receiver<bool> {
        watch::channel(true).1
    }
}
