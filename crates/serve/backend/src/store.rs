//! What should run.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use funi_model::{Declaration, Deployable, Id, Secret, Workload};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Watch;

/// Where a function is declared, which is the only place where it may be changed.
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

/// Why what is declared is not what is served.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    /// The errors of the package's files, which hold back every edit.
    pub package: Vec<String>,
    pub functions: BTreeMap<Id, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Namespace {
    pub name: String,
    #[serde(deserialize_with = "null_as_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "null_as_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// Go's clients send `null` for an empty map.
fn null_as_empty<'de, D: serde::Deserializer<'de>>(map: D) -> Result<BTreeMap<String, String>, D::Error> {
    Option::deserialize(map).map(Option::unwrap_or_default)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// Fails if it exists.
    Create,
    /// Fails unless it exists.
    Update,
}

impl Write {
    /// `what` reads like ``function `f` ``.
    pub fn check(self, exists: bool, what: String) -> Result<(), StoreError> {
        match (self, exists) {
            (Self::Create, true) => Err(StoreError::Exists(what)),
            (Self::Update, false) => Err(StoreError::Absent(what)),
            _ => Ok(()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0} does not exist")]
    Absent(String),
    #[error("{0} exists already")]
    Exists(String),
    /// The request is understood, and will never be granted as things stand.
    #[error("{0}")]
    Refused(String),
    #[error("the store failed: {0}")]
    Failed(String),
}

/// A write returns once it is durable. The caller has checked names, and that the namespace exists.
#[async_trait]
pub trait Store: Send + Sync {
    fn watch(&self) -> Watch<Change>;

    fn faults(&self) -> Faults;

    /// The templates and components that a function of this namespace may refer to, as resources.
    fn definitions(&self, namespace: &str) -> Vec<serde_json::Value>;

    /// `resolved` is what `declaration` resolves to.
    async fn deploy(
        &self,
        declaration: &Declaration,
        resolved: Deployable,
        write: Write,
    ) -> Result<(), StoreError>;

    async fn remove(&self, function: &Id) -> Result<(), StoreError>;

    async fn secret(&self, id: &Id) -> Result<Option<Secret>, StoreError>;

    async fn secret_names(&self, namespace: &str) -> Result<Vec<String>, StoreError>;

    /// The secret gets one key, its own name.
    async fn put_secret(&self, id: &Id, value: Vec<u8>, write: Write) -> Result<(), StoreError>;

    async fn remove_secret(&self, id: &Id) -> Result<(), StoreError>;

    /// Those that may hold functions.
    async fn namespaces(&self) -> Result<Vec<Namespace>, StoreError>;

    async fn put_namespace(&self, namespace: Namespace, write: Write) -> Result<(), StoreError>;

    /// Removes its secrets too. The caller has checked that it holds no function.
    async fn remove_namespace(&self, name: &str) -> Result<(), StoreError>;
}
