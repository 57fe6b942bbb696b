//! A handler in a built-in language: its template's server, on a socket that only its user can reach.

use std::process::Stdio;
use std::sync::Arc;

use funi_build::Runnable;
use funi_host::{Lines, until};
use funi_model::Handler;
use funi_proxy::{Address, Upstream};
use tokio::net::UnixStream;

use super::{Launch, Running, unless_it_ends};

impl Launch<'_> {
    pub(super) async fn source(&self, server: Arc<Runnable>) -> anyhow::Result<Running> {
        let (scratch, sidecar) = (self.scratch, self.loopback_sidecar()?);
        let socket = scratch.file("socket");
        let mut environment = server.environment.clone();
        environment.extend(self.environment(scratch, 0, sidecar.as_ref()));
        environment.insert("FUNI_SOCKET".into(), socket.clone().into());
        let program = self.program_in(Some(server.folder()), &server.command, environment)?;
        let mut command = program.command();
        command.stdin(Stdio::null());
        let mut child = program.spawn(command)?;
        child.log_output(&self.log_with_original_paths(&server));
        unless_it_ends(&mut child, until(|| async { UnixStream::connect(&socket).await.is_ok() })).await?;
        let handler = Arc::new(Upstream::new(Address::Unix(socket)));
        Ok(Running::new(handler, Some(child), (sidecar, server)))
    }

    /// The code runs from a copy, and a traceback should lead to the file that the user edits.
    fn log_with_original_paths(&self, server: &Runnable) -> Lines {
        let Some(Handler { path, .. }) = self.workload().code.handler() else { return self.log.clone() };
        let (copy, original) = (server.copy().display().to_string(), path.display().to_string());
        let sink = Arc::clone(&self.log.sink);
        Lines {
            sink: Arc::new(move |stream, line| sink(stream, &line.replace(&copy, &original))),
            ..self.log.clone()
        }
    }
}
