//! The locations of a function's files in its package.

use std::path::Path;

use funi_model::Workload;

pub const LOCK_FILE: &str = "funi.lock";

/// Returns the folder of the manifest that declares the function's code.
pub(crate) fn home(workload: &Workload) -> &Path {
    workload.directory.as_deref().unwrap_or(Path::new("/"))
}
