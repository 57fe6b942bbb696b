//! The traits that a backend implements. Everything above them is written once, for one machine and for
//! a cluster alike.

mod peers;
mod replicas;
mod store;

pub use peers::{Activity, Load, Peers};
pub use replicas::{Endpoint, LogLine, LogQuery, ReplicaId, ReplicaSet, Replicas, Usage};
pub use store::{Change, Function, Origin, Store, StoreError};

/// Gives the present state first, then every change to it, in order.
pub type Watch<T> = tokio::sync::mpsc::UnboundedReceiver<T>;
