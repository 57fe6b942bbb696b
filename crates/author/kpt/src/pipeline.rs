//! Runs configuration functions over resources in memory: one with [`eval`], or the pipelines of a
//! package's Kptfiles with [`render`]. Writing the outcome is left to the caller.

mod eval;
mod function;
mod journal;
mod kptfile;
mod listed;
mod outside;
mod render;
mod save;
mod shown;
mod step;

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use funi_catalog::Catalogs;
use funi_host::engine::{Mount, Pull};
use rayon::{ThreadPool, ThreadPoolBuilder};

pub use crate::pipeline::eval::{ConfigSource, Evaluation, eval, function_input};
pub use crate::pipeline::function::{DEFAULT_IMAGE_PREFIX, Function};
pub use crate::pipeline::journal::{Failed, Journal};
pub use crate::pipeline::kptfile::may_have_steps;
pub use crate::pipeline::listed::open_catalogs;
pub use crate::pipeline::render::{Rendered, render};
pub use crate::pipeline::save::{Role, save_step};
pub use crate::pipeline::step::place;

/// More threads than this gain little, and each reserves a large stack.
const MAX_THREADS: usize = 8;

/// What the user allows and asks for. A package can set none of it.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Whether a Kptfile may run programs of this machine.
    pub allow_exec: bool,
    /// Whether containers get the host's network.
    pub network: bool,
    pub as_current_user: bool,
    pub mounts: Vec<Mount>,
    /// The variables of containers and scripts.
    pub environment: Vec<(String, String)>,
    pub pull: Pull,
    /// What goes before an image's name that has no slash, if not [`DEFAULT_IMAGE_PREFIX`].
    pub image_prefix: Option<String>,
    /// The catalogs that the user trusts.
    pub catalogs: Arc<Catalogs>,
}

/// Runs `work` among threads whose stacks are deep enough for scripts. [`eval`] and [`render`] do
/// this themselves; a caller that also reads and writes packages in here starts no second set.
pub fn on_workers<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    static WORKERS: OnceLock<Result<ThreadPool, String>> = OnceLock::new();
    let workers = WORKERS.get_or_init(|| {
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
        let builder = ThreadPoolBuilder::new().num_threads(threads).stack_size(funi_starlark::STACK_BYTES);
        builder.build().map_err(|error| error.to_string())
    });
    workers
        .as_ref()
        .map_err(|error| anyhow::anyhow!("{error}"))
        .context("cannot start threads")?
        .install(work)
}
