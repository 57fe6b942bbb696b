//! What should run.

use std::sync::Arc;

use async_trait::async_trait;
use funi_model::{Id, Secret, Workload};
use jiff::Timestamp;

use crate::Watch;

/// Where a function or secret is declared, which is the only place where it may be changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    File(String),
    Api,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    pub workload: Workload,
    pub origin: Origin,
    pub created: Timestamp,
    /// Grows when the function is deployed again, which replaces its replicas even if nothing differs: the
    /// same tag may now name another image.
    pub generation: u64,
}

#[derive(Clone, Debug)]
pub enum Change {
    /// Also sent when only what the function is made of has changed, such as a script or a secret.
    Put(Arc<Function>),
    Deleted(Id),
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Failed(String),
}

#[async_trait]
pub trait Store: Send + Sync {
    fn watch(&self) -> Watch<Change>;

    async fn secret(&self, id: &Id) -> Result<Option<Secret>, StoreError>;
}
