//! Enforces a script's time and memory limits.
//!
//! The interpreter can be cancelled only every thousand steps, and a single step can take unlimited
//! time and memory. If a script does not stop soon enough, the whole process exits. That is safe,
//! because nothing has been written yet.

use std::cell::Cell;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use funi_starlark::memory_in_use;

/// How much a script may increase the process's memory use. Starlark's own accounting misses dicts.
const MEMORY_LIMIT: u64 = 2 << 30;
const MEMORY_GRACE: u64 = 256 << 20;
const TIME_GRACE: Duration = Duration::from_secs(2);
const PERIOD: Duration = Duration::from_millis(10);

thread_local!(static IS_IN_SCRIPT: Cell<bool> = const { Cell::new(false) });

/// Runs `script` while another thread watches the limits. When one is exceeded, its message is
/// stored in the script's argument, and the script should then stop.
pub(super) fn guarded<T>(
    name: &str,
    timed_out: &(dyn Fn() -> bool + Sync),
    script: impl FnOnce(&OnceLock<&'static str>) -> Result<T>,
) -> Result<T> {
    let (exceeded, max_memory) = (&OnceLock::new(), memory_in_use() + MEMORY_LIMIT);
    let (running, ended) = mpsc::channel::<()>();
    let watch = move || {
        let mut since = None;
        while ended.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
            let memory = memory_in_use();
            let limit = if memory > max_memory {
                "the script took more than 2 GiB of memory"
            } else if timed_out() {
                "the script ran for more than five minutes"
            } else {
                continue;
            };
            let limit = exceeded.get_or_init(|| limit);
            if memory > max_memory + MEMORY_GRACE
                || since.get_or_insert_with(Instant::now).elapsed() > TIME_GRACE
            {
                _ = writeln!(std::io::stderr(), "error: {name}: {limit}");
                std::process::exit(1);
            }
        }
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, watch)?;
        let _running = running;
        without_panics(|| script(exceeded))
    })
}

/// Turns a panic into an error. The interpreter panics on a string or list larger than 4 GiB.
fn without_panics<T>(script: impl FnOnce() -> Result<T>) -> Result<T> {
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_IN_SCRIPT.get() {
                report(panic);
            }
        }));
    });
    let outer = IS_IN_SCRIPT.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(script));
    IS_IN_SCRIPT.set(outer);
    outcome.unwrap_or_else(|panic| {
        let cause =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(anyhow!(
            "the script broke the interpreter ({}); does a value need too much memory?",
            cause.unwrap_or_default()
        ))
    })
}
