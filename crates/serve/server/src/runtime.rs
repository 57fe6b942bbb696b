//! The async runtime of a process that serves.

use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Each call takes two file descriptors or more. Children inherit the limit, and some slow down if it is huge.
const OPEN_FILES: u64 = 65_536;

/// Runs `serve` to its end, and then drops every task that is left, which kills their processes.
pub fn block_on<T>(serve: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        // If the limit cannot be raised, the lower one is still enough to serve with.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(OPEN_FILES)), hard);
    }
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve);
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}
