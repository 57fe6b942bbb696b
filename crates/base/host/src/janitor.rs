//! Cleans up after a process that was killed and could not do so itself.
//!
//! The janitor is a child that reads a list of things to clean up from a pipe. However its parent ends, the pipe
//! closes, and the janitor cleans up whatever is still on the list.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// One thing to clean up. The variants are listed in the order in which they are done.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cleanup {
    KillGroup(i32),
    Run { program: PathBuf, arguments: Vec<String> },
    RemoveFolder(PathBuf),
}

/// A cleanup with its number, or `None` to take that number off the list.
type Message = (u64, Option<Cleanup>);

/// The parent's end of the pipe.
#[derive(Debug)]
pub struct Janitor {
    pipe: Mutex<ChildStdin>,
    next_number: AtomicU64,
}

impl Janitor {
    /// Starts `command`, which must call [`run`] on its standard input.
    pub fn start(mut command: Command) -> io::Result<Arc<Self>> {
        // In a process group of its own, the janitor gets neither Ctrl-C nor a signal that is sent to its parent's
        // group.
        let mut child = command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let pipe = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Arc::new(Self { pipe: Mutex::new(pipe), next_number: AtomicU64::new(0) }))
    }

    /// The cleanup stays on the list until the returned value is dropped.
    pub fn register(self: &Arc<Self>, cleanup: Cleanup) -> Registration {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        self.send(&(number, Some(cleanup)));
        Registration { janitor: Arc::clone(self), number }
    }

    fn send(&self, message: &Message) {
        // Without its janitor the parent still serves, and still cleans up on any exit but a kill.
        if let Ok(mut line) = serde_json::to_vec(message) {
            line.push(b'\n');
            let _ = self.pipe.lock().write_all(&line);
        }
    }
}

#[derive(Debug)]
pub struct Registration {
    janitor: Arc<Janitor>,
    number: u64,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.janitor.send(&(self.number, None));
    }
}

/// The janitor's main function. It returns once the parent has ended and the cleaning is done.
pub fn run(pipe: impl BufRead) {
    // A service manager signals every process at once, and the janitor must outlive its parent.
    let _ = SigSet::from_iter([Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM]).thread_block();
    let mut registered = BTreeMap::new();
    for line in pipe.lines().map_while(Result::ok) {
        match serde_json::from_str::<Message>(&line) {
            Ok((number, Some(cleanup))) => registered.insert(number, cleanup),
            Ok((number, None)) => registered.remove(&number),
            // The parent was killed in the middle of this line.
            Err(_) => None,
        };
    }
    let mut cleanups: Vec<Cleanup> = registered.into_values().collect();
    cleanups.sort();
    for cleanup in cleanups {
        // Nobody is left to tell of a failure, and the other cleanups must still be done.
        let _ = match cleanup {
            Cleanup::KillGroup(group) => {
                killpg(Pid::from_raw(group), Signal::SIGKILL).map_err(io::Error::from)
            }
            Cleanup::Run { program, arguments } => Command::new(program).args(arguments).status().map(drop),
            Cleanup::RemoveFolder(folder) => std::fs::remove_dir_all(folder),
        };
    }
}
