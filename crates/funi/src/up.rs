//! `funi up`: serves a package on this machine, and follows its edits.

mod door;
mod follow;

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use funi_api::{Front, Login};
use funi_backend::Backend;
use funi_events::Sidecar;
use funi_host::janitor::Janitor;
use funi_local::{
    Alone, Containers, Database, Door, LocalQueue, LocalReplicas, LocalStore, Machine, StarlarkProcesses,
    StateFolder,
};
use funi_package::{Package, Request};

use self::follow::{Follower, Source};
use crate::package::{PackageArgs, load_sound};
use crate::serving::{self, ListenArgs, Platform, Signals, reachable};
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

    /// Build and run the image of each handler, instead of running it from source
    #[arg(long)]
    images: bool,
}

impl Args {
    fn request(&self) -> anyhow::Result<Request> {
        Ok(Request { runs_here: true, renderer: Some(helper::renderer()?), ..self.package.request() })
    }
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let package = load_sound(&args.request()?)?;
    let state = args.state.clone().map_or_else(|| StateFolder::default_path(&args.package.paths), Ok)?;
    let state = StateFolder::open(&state)?;
    let _logging = logging::start(args.listen.log_format)?;
    serving::run(serve(args, &state, package))
}

async fn serve(args: &Args, state: &StateFolder, package: Package) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    let listeners = args.listen.bind()?;
    let listening = listeners.gateway.local_addr()?;
    let address = reachable(listening);
    let url = format!("http://{address}");

    let database = Database::open(state)?;
    let store = Arc::new(
        LocalStore::open(database.clone()).await.context("cannot read the state folder's database")?,
    );
    let queue = Arc::new(
        LocalQueue::open(database, args.listen.queue_limit).await.context("cannot read the queues")?,
    );
    let source = Source { request: args.request()?, prefers_images: args.images };
    let follower = Follower::new(source, Arc::clone(&store), url.clone(), package)?;
    tokio::spawn(Arc::clone(&store).follow_definitions(funi_package::check_starlark));

    let behind_door = Arc::new(OnceLock::new());
    let machine = machine(Arc::clone(&store), listening, door::to(Arc::clone(&behind_door)))?;
    let replicas = LocalReplicas::start(store.clone(), machine);
    let backend = Backend { name: "local", store, replicas: replicas.clone(), queue, peers: Arc::new(Alone) };
    let own_addresses = vec![address.to_string(), format!("localhost:{}", address.port())];
    // Without it other commands ask for a login, and that is all.
    let _advertised = state.advertise(address).ok();
    let platform = Platform::start(
        &args.listen,
        listeners,
        backend,
        Login::new("admin", &state.password()?),
        own_addresses,
    )?;
    behind_door.get_or_init(|| (platform.front.clone(), platform.stop.clone()));
    let runs = tokio::spawn(replicas.runner().keep(follower.runs(), state.path().join("runs")));
    follower.start()?;
    announce(&platform.front, &url, &state.password_file());

    signals.next().await;
    runs.abort();
    let stop = async {
        platform.drain().await;
        replicas.stop().await;
    };
    tokio::select! {
        () = stop => {}
        () = signals.next() => {}
    }
    Ok(())
}

pub(crate) fn machine(
    secrets: Arc<LocalStore>,
    listening: SocketAddr,
    door: Door,
) -> anyhow::Result<Machine> {
    let janitor = Janitor::start(helper::janitor()?).context("cannot start the process that cleans up")?;
    Ok(Machine {
        sidecar: Box::new(move |function| Sidecar::new(function, secrets.clone())),
        starlark: StarlarkProcesses::new(&helper::starlark_replica()?, Arc::clone(&janitor))?,
        containers: Containers::new(listening, door, Arc::clone(&janitor)),
        gateway_url: format!("http://{}", reachable(listening)),
        janitor,
    })
}

fn announce(front: &Front, url: &str, password_file: &Path) {
    let mut names: Vec<String> =
        front.api.gateway.routes().iter().map(|route| route.id.to_string()).collect();
    names.sort();
    let width = names.iter().map(String::len).max().unwrap_or_default();
    let mut lines: Vec<_> =
        names.iter().map(|name| format!("  {name:width$}  {url}/function/{name}")).collect();
    if lines.is_empty() {
        lines.push("  No functions yet.".to_owned());
    }
    lines.extend(front.dashboard.map(|address| format!("The dashboard is at http://{}", reachable(address))));
    lines.push(format!("The API's user is admin, and its password is in {}", password_file.display()));
    // Serving goes on if nobody reads this.
    let _ = writeln!(
        std::io::stdout(),
        "Serving on {url}\n{}\nEdits go live as you save them. Ctrl-C stops.",
        lines.join("\n")
    );
}
