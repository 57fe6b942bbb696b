//! Starts the processes of Starlark replicas.

use std::io;
use std::sync::Arc;

use funi_host::janitor::Janitor;
use funi_host::{Child, Program, ProgramError};
use parking_lot::Mutex;

use crate::code::inherited_environment;

/// Keeps one spare process that has no script yet, so that a wake does not wait for a program to load.
pub(crate) struct StarlarkProcesses {
    program: Program,
    spare: Mutex<Option<Child>>,
}

impl StarlarkProcesses {
    /// `command` runs [`funi_starlark_replica::serve`].
    pub(crate) fn new(command: &[String], janitor: Arc<Janitor>) -> Result<Self, ProgramError> {
        let mut program = Program::find(command, None, inherited_environment().collect())?;
        program.janitor = Some(janitor);
        Ok(Self { program, spare: Mutex::default() })
    }

    pub(crate) fn keep_spare(&self) {
        let mut spare = self.spare.lock();
        if spare.is_none() {
            // If no spare process can be started, the next wake starts its own and reports the error.
            *spare = self.program.spawn(self.program.command()).ok();
        }
    }

    /// Returns the spare process, unless the function sets `TZ`, which only a new process can get.
    pub(crate) fn take(&self, time_zone: Option<&String>) -> io::Result<Child> {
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
