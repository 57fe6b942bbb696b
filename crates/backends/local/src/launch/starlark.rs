//! A Starlark function: a child of this very program, on a socket that only its user can reach.

use std::ffi::OsString;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use funi_host::janitor::Janitor;
use funi_host::{Child, Program, ProgramError};
use funi_proxy::{Address, Upstream};
use funi_starlark_replica::Setup;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Launch, LaunchError, Running, inherited, unless_it_ends};

/// Long enough for the call that woke a function to be answered first.
const REFILL_DELAY: Duration = Duration::from_millis(2);

/// Starts Starlark replicas. It keeps one started ahead, with no script yet, so a wake does not wait for a
/// program to load.
pub struct StarlarkProcesses {
    program: Program,
    spare: Mutex<Option<Child>>,
}

impl StarlarkProcesses {
    /// `command` runs [`funi_starlark_replica::serve`].
    pub fn new(command: &[String], janitor: Arc<Janitor>) -> Result<Self, ProgramError> {
        let mut program = Program::find(command, None, inherited().collect())?;
        program.janitor = Some(janitor);
        Ok(Self { program, spare: Mutex::default() })
    }

    pub(crate) fn keep_spare(&self) {
        let mut spare = self.spare.lock();
        if spare.is_none() {
            // The next wake starts one itself, and reports what goes wrong.
            *spare = self.program.spawn(self.program.command()).ok();
        }
    }

    /// The time zone is the one variable that the process itself reads.
    fn take(&self, time_zone: Option<&String>) -> io::Result<Child> {
        let mut command = self.program.command();
        if let Some(time_zone) = time_zone {
            command.env("TZ", time_zone);
        } else if let Some(mut spare) = self.spare.lock().take()
            && spare.is_running()
        {
            return Ok(spare);
        }
        self.program.spawn(command)
    }
}

impl Launch<'_> {
    pub(super) async fn starlark(&self, file: &str, source: &str) -> Result<Running, LaunchError> {
        // A script reaches no file and no address but by these, and may be a stranger's.
        let is_reserved =
            |name: &&String| ["FUNI_SECRETS", "DAPR_HOST", "DAPR_HTTP_PORT"].contains(&name.as_str());
        if let Some(name) = self.workload().environment.keys().find(is_reserved) {
            return Err(
                format!("a Starlark handler cannot set {name}; remove it from its environment").into()
            );
        }
        let (scratch, sidecar) = (self.scratch()?, self.loopback_sidecar()?);
        let mut child = self.machine.starlark.take(self.workload().environment.get("TZ"))?;
        let (Some(mut input), Some(mut output)) = (child.stdin.take(), child.stdout.take()) else {
            return Err("the replica has no pipes".into());
        };
        child.log_output(&self.log);

        let text = |text: &OsString| text.to_string_lossy().into_owned();
        let setup = serde_json::to_vec(&Setup {
            file: file.to_owned(),
            source: source.to_owned(),
            params: self.workload().params.clone(),
            environment: self
                .environment(&scratch, 0, sidecar.as_ref())
                .iter()
                .map(|(name, value)| (text(name), text(value)))
                .collect(),
            socket: scratch.file("socket"),
        })?;
        unless_it_ends(&mut child, async move {
            let sent = input.write_all(&setup).await;
            drop(input);
            // A closed pipe means that the replica is ending, and its exit says more.
            if sent.and(output.read_u8().await).is_err() {
                std::future::pending::<()>().await;
            }
        })
        .await?;
        let machine = Arc::clone(self.machine);
        tokio::spawn(async move {
            tokio::time::sleep(REFILL_DELAY).await;
            machine.starlark.keep_spare();
        });
        let handler = Arc::new(Upstream::new(Address::Unix(scratch.file("socket"))));
        Ok(Running::new(handler, Some(child), (scratch, sidecar)))
    }
}
