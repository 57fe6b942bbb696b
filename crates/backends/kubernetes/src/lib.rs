//! The backend for Kubernetes, and its operator.
//!
//! Every replica of the platform mirrors the served namespaces, resolves their Functions, and routes calls to
//! their pods. The leader also writes each Function's Deployment, Service and status.

pub mod admission;
mod api;
mod builds;
mod cluster;
mod crds;
mod events;
mod kind;
mod logs;
mod manifest;
mod mirror;
mod namespace;
mod peers;
mod queue;
mod reconcile;
mod replicas;
mod resolve;
mod runs;
mod settings;
mod status;
mod store;
mod views;

pub use api::ApiError;
pub use cluster::{Cluster, connect};
pub use crds::crds;
pub use manifest::pod;
pub use peers::{ClusterPeers, Member};
pub use queue::{JetStreamQueue, NatsAddress};
pub use settings::{Allowances, BuildSettings, OUTPUTS_PORT, ProbeDefaults, PullPolicy, Settings};
pub use store::function_spec;
