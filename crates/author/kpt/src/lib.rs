//! Runs functions over Kubernetes configuration, as `kpt fn` does.
//!
//! [`krm`] reads and writes packages of resources, [`builtins`] has the functions that need no container, and
//! [`pipeline`] runs one function or the pipeline of a Kptfile.

pub mod builtins;
pub mod krm;
pub mod pipeline;
