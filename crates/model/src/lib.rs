//! Resource types, parameters and dialects, resolved to one workload.

mod workload;

pub use workload::*;
