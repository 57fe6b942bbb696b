//! Starts a program as a process group that cannot outlive its owner.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use crate::janitor::{Cleanup, Janitor, Registration};
use crate::output::{Lines, Stream};

#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error("the command is empty")]
    Empty,
    #[error("`{0}` is not an executable file")]
    NotExecutable(String),
    #[error("there is no program `{0}` on PATH")]
    NotOnPath(String),
}

/// A command with its whole environment.
#[derive(Clone, Debug)]
pub struct Program {
    /// The path is absolute, because a search of `PATH` at each start would rule out `posix_spawn`, which is faster.
    path: PathBuf,
    arguments: Vec<String>,
    directory: Option<PathBuf>,
    pub environment: BTreeMap<OsString, OsString>,
    pub janitor: Option<Arc<Janitor>>,
}

impl Program {
    /// Finds `command[0]` in `directory` if it has a slash, else on the environment's `PATH`. Without a
    /// directory the program starts in this one.
    pub fn find(
        command: &[String],
        directory: Option<&Path>,
        environment: BTreeMap<OsString, OsString>,
    ) -> Result<Self, ProgramError> {
        let (name, arguments) = command.split_first().ok_or(ProgramError::Empty)?;
        let path = which::which_in(
            name,
            environment.get(OsStr::new("PATH")),
            directory.map_or_else(|| std::env::current_dir().unwrap_or_default(), Path::to_owned),
        )
        .map_err(|_| {
            if name.contains('/') {
                ProgramError::NotExecutable(name.clone())
            } else {
                ProgramError::NotOnPath(name.clone())
            }
        })?;
        Ok(Self {
            path,
            arguments: arguments.to_vec(),
            directory: directory.map(Path::to_owned),
            environment,
            janitor: None,
        })
    }

    /// The command with all three streams piped, for the caller to adjust and give to [`Self::spawn`].
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(&self.arguments).env_clear().envs(&self.environment);
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, mut command: Command) -> io::Result<Child> {
        let mut process = command.spawn().map_err(|error| {
            let cause = script_mistake(&self.path, &error).map_or_else(|| error.to_string(), str::to_owned);
            io::Error::new(error.kind(), format!("cannot start {}: {cause}", self.path.display()))
        })?;
        let group = process.id().and_then(|id| i32::try_from(id).ok()).ok_or(io::ErrorKind::NotFound)?;
        Ok(Child {
            stdin: process.stdin.take(),
            stdout: process.stdout.take(),
            stderr: process.stderr.take(),
            process,
            group: Pid::from_raw(group),
            _registration: self.janitor.as_ref().map(|janitor| janitor.register(Cleanup::KillGroup(group))),
        })
    }
}

/// Explains why a script does not start. The system's own error blames a file that exists, or only says "format error".
fn script_mistake(path: &Path, error: &io::Error) -> Option<&'static str> {
    let mut line = Vec::new();
    io::BufReader::new(std::fs::File::open(path).ok()?.take(256)).read_until(b'\n', &mut line).ok()?;
    if line.starts_with("\u{feff}#!".as_bytes()) {
        return Some("a byte-order mark comes before its `#!`; save it without one");
    }
    (line.starts_with(b"#!") && error.kind() == io::ErrorKind::NotFound).then_some(
        if line.ends_with(b"\r\n") {
            "it has Windows line endings (CRLF); save it with LF"
        } else {
            "the interpreter that its first line names does not exist"
        },
    )
}

/// A running program. Dropping it kills the program and everything that it started.
#[derive(Debug)]
pub struct Child {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    process: tokio::process::Child,
    group: Pid,
    _registration: Option<Registration>,
}

impl Child {
    /// The id of the process, and of its group.
    pub fn id(&self) -> i32 {
        self.group.as_raw()
    }

    /// Sends to the log whichever of its outputs have not been taken.
    pub fn log_output(&mut self, lines: &Lines) {
        if let Some(stdout) = self.stdout.take() {
            tokio::spawn(lines.clone().copy(stdout, Stream::Stdout));
        }
        if let Some(stderr) = self.stderr.take() {
            tokio::spawn(lines.clone().copy(stderr, Stream::Stderr));
        }
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.process.wait().await
    }

    /// Asks the group to end, and kills it after `grace`.
    pub async fn stop(mut self, grace: Duration) {
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            self.signal(signal);
            if tokio::time::timeout(grace, self.wait()).await.is_ok() {
                return;
            }
        }
    }

    pub fn signal(&self, signal: Signal) {
        // The only failure is that the whole group has ended.
        let _ = killpg(self.group, signal);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if killpg(self.group, Signal::SIGKILL).is_ok() && std::process::id() == 1 {
            tokio::spawn(reap(self.group));
        }
    }
}

/// A container's first process inherits all orphaned processes, which stay zombies until it waits for them.
async fn reap(group: Pid) {
    tokio::time::sleep(Duration::from_secs(1)).await;
    let members = Pid::from_raw(-group.as_raw());
    while waitpid(members, Some(WaitPidFlag::WNOHANG)).is_ok_and(|status| status.pid().is_some()) {}
}

/// Returns a text such as `exit status 3` or `signal: SIGKILL`.
pub fn describe_exit(status: &io::Result<ExitStatus>) -> String {
    match status {
        Ok(status) => match (status.code(), status.signal().map(Signal::try_from)) {
            (Some(code), _) => format!("exit status {code}"),
            (None, Some(Ok(signal))) => format!("signal: {signal}"),
            (None, _) => status.to_string(),
        },
        Err(error) => error.to_string(),
    }
}
