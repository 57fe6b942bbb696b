//! A Starlark function: a child process of `funi`, on a socket that only its user can reach.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use funi_proxy::{Address, Upstream};
use funi_starlark_replica::Setup;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Launch, Running, unless_it_ends};

/// The next spare process starts this much later, so that the call that woke the function is answered first.
const REFILL_DELAY: Duration = Duration::from_millis(2);

impl Launch<'_> {
    pub(super) async fn starlark(&self, file: &str, source: &str) -> anyhow::Result<Running> {
        let (scratch, sidecar) = (self.scratch, self.loopback_sidecar()?);
        let mut child = self.machine.starlark.take(self.workload().environment.get("TZ"))?;
        let (Some(mut input), Some(mut output)) = (child.stdin.take(), child.stdout.take()) else {
            anyhow::bail!("the replica has no pipes");
        };
        child.log_output(&self.log);

        let text = |text: &OsString| text.to_string_lossy().into_owned();
        let setup = serde_json::to_vec(&Setup {
            file: file.to_owned(),
            source: source.to_owned(),
            params: self.workload().params.clone(),
            environment: self
                .environment(scratch, 0, sidecar.as_ref())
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
        Ok(Running::new(handler, Some(child), sidecar))
    }
}
