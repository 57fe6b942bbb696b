//! A Starlark function: a child of this very program, on a socket that only its user can reach.

use std::sync::Arc;

use funi_proxy::{Address, Upstream};
use funi_runtimes::starlark::Setup;
use funi_watchdog::Program;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Launch, LaunchError, Running, unless_it_ends};

impl Launch<'_> {
    pub(super) async fn starlark(&self, file: &str, source: &str) -> Result<Running, LaunchError> {
        let scratch = self.scratch()?;
        let mut program = Program::find(&self.machine.starlark_command, None, self.environment(&scratch))?;
        program.janitor = Some(Arc::clone(&self.machine.janitor));
        let mut child = program.spawn(program.command())?;
        let (Some(mut input), Some(mut output)) = (child.stdin.take(), child.stdout.take()) else {
            return Err("the replica has no pipes".into());
        };
        child.log_output(&self.log);

        let setup = serde_json::to_vec(&Setup {
            file: file.to_owned(),
            source: source.to_owned(),
            params: self.workload().params.clone(),
            socket: scratch.socket(),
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
        let handler = Arc::new(Upstream::new(Address::Unix(scratch.socket())));
        Ok(Running { handler, child: Some(child), _resources: Box::new(scratch) })
    }
}
