//! What the commands that serve share: their address, their runtime, and how they stop.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use anyhow::Context;
use funi_gateway::Gateway;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::logging;

/// Each call takes two descriptors or more. Children inherit the limit, and some slow down if it is huge.
const OPEN_FILES: u64 = 65_536;

/// How long connections get, once no call is open, to send what they still hold.
const LAST_BYTES: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
pub(crate) struct ListenArgs {
    /// The address to serve on; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,

    /// On loopback, also serve requests for this host name
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub allow_host: Vec<String>,

    /// How the log on standard error is written
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: logging::Format,
}

impl ListenArgs {
    pub(crate) fn bind(&self) -> anyhow::Result<TcpListener> {
        let found = self.listen.to_socket_addrs();
        let mut addresses: Vec<SocketAddr> = found
            .with_context(|| format!("--listen {} is not an address such as 127.0.0.1:8080", self.listen))?
            .collect();
        addresses.sort();
        addresses.truncate(1);
        funi_proxy::listen(&addresses)
            .with_context(|| format!("cannot listen on {}; --listen takes another address", self.listen))
    }
}

pub(crate) fn run(serve: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        // The lower limit is enough to serve with.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(OPEN_FILES)), hard);
    }
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve);
    // This drops the tasks that are left, which kills their processes.
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}

pub(crate) struct Signals([Signal; 2]);

impl Signals {
    pub(crate) fn listen() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub(crate) async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

/// Waits for a server that was told to drain, for as long as the functions with open calls allow.
pub(crate) async fn drain(gateway: &Gateway, server: JoinHandle<()>) {
    let busy = || gateway.routes().into_iter().filter(|route| route.status().active > 0);
    let limit = busy().map(|route| route.function().workload.timeouts.drain).max();
    if let Some(limit) = limit {
        tracing::info!("waiting up to {limit:?} for open calls; press Ctrl-C again to stop now");
    }
    let calls_ended = async {
        while busy().next().is_some() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    if timeout(limit.unwrap_or(LAST_BYTES), calls_ended).await.is_ok() {
        let _ = timeout(LAST_BYTES, server).await;
    }
}
