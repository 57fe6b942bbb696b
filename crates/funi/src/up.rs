//! `funi up`: serves a package on this machine, and follows its edits.

mod follow;

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use funi_control::autoscaler::Autoscaler;
use funi_control::{Front, Hosts};
use funi_gateway::Gateway;
use funi_loader::Package;
use funi_local::{Alone, LocalReplicas, LocalStore, Machine, StarlarkProcesses, StateFolder};
use funi_platform::Store;
use funi_watchdog::janitor::Janitor;
use tokio_util::sync::CancellationToken;

use self::follow::Follower;
use crate::package::{PackageArgs, load_sound};
use crate::serving::{self, ListenArgs, Signals};
use crate::{helper, logging};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    package: PackageArgs,

    #[command(flatten)]
    listen: ListenArgs,

    /// The folder for this package's state [default: one under `$XDG_STATE_HOME/funi`]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let package = load_sound(&args.package)?;
    let state = args.state.clone().map_or_else(|| StateFolder::default_path(&args.package.paths), Ok)?;
    let _state = StateFolder::open(&state)?;
    let _logging = logging::start(args.listen.log_format)?;
    serving::run(serve(args, package))
}

async fn serve(args: &Args, package: Package) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    let listener = args.listen.bind()?;
    let address = listener.local_addr()?;
    let url = url_of(address);
    let janitor = Janitor::start(helper::janitor()?).context("cannot start the process that cleans up")?;
    let starlark = StarlarkProcesses::new(&helper::starlark_replica()?, Arc::clone(&janitor))?;
    let machine = Machine { starlark, gateway_url: url.clone(), janitor };

    let store = Arc::new(LocalStore::default());
    let follower = Follower::new(args.package.request(), Arc::clone(&store), url.clone(), package)?;
    let replicas = LocalReplicas::start(store.clone(), machine);
    let gateway = Gateway::start(store.watch(), replicas.clone());
    follower.start()?;
    tokio::spawn(Autoscaler::new(Arc::clone(&gateway), replicas.clone(), Arc::new(Alone)).run());

    let front = Front {
        gateway: Arc::clone(&gateway),
        hosts: Hosts::for_listener(address, args.listen.allow_host.clone()),
    };
    let drain = CancellationToken::new();
    let server =
        tokio::spawn(funi_proxy::serve(funi_proxy::Listener::Tcp(listener), Arc::new(front), drain.clone()));
    announce(&gateway, &url);

    signals.next().await;
    drain.cancel();
    let stop = async {
        serving::drain(&gateway, server).await;
        replicas.stop().await;
    };
    tokio::select! {
        () = stop => {}
        () = signals.next() => {}
    }
    Ok(())
}

/// Where this machine reaches a listener.
fn url_of(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}")
}

fn announce(gateway: &Gateway, url: &str) {
    let mut names: Vec<String> = gateway.routes().iter().map(|route| route.id.to_string()).collect();
    names.sort();
    let width = names.iter().map(String::len).max().unwrap_or_default();
    let mut lines: Vec<_> =
        names.iter().map(|name| format!("  {name:width$}  {url}/function/{name}")).collect();
    if lines.is_empty() {
        lines.push("  No functions yet.".to_owned());
    }
    // Serving goes on if nobody reads this.
    let _ = writeln!(
        std::io::stdout(),
        "Serving on {url}\n{}\nEdits go live as you save them. Ctrl-C stops.",
        lines.join("\n")
    );
}
