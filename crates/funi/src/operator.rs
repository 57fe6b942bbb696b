//! `funi operator`: the operator and the gateway, in a cluster or beside one.

mod outputs;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, ensure};
use funi_api::Login;
use funi_backend::{Backend, Peers};
use funi_kubernetes::{Cluster, ClusterPeers, JetStreamQueue, Member, NatsAddress, OUTPUTS_PORT, Settings};
use funi_local::StateFolder;
use funi_yaml::SourceId;

use self::outputs::Outputs;
use crate::logging;
use crate::serving::{self, ListenArgs, Platform, Signals};

/// How long a Service may go on sending connections to a pod that is to stop.
const SERVICE_LAG: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    listen: ListenArgs,

    /// The platform's own namespace, which holds its Leases
    #[arg(long, value_name = "NAME", default_value = "openfaas")]
    namespace: String,

    /// A YAML file of settings for all functions
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,

    /// NATS with JetStream, for async calls; its login is read from `$NATS_USER` and `$NATS_PASSWORD`
    #[arg(long, value_name = "URL")]
    nats: Option<String>,

    /// The file with the API's password [default: one that is made in the state folder]
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,

    /// The folder for that password [default: `$XDG_STATE_HOME/funi/operator`]
    #[arg(long, value_name = "DIR", conflicts_with = "password_file")]
    state: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let settings = match &args.settings {
        Some(path) => read_settings(path).with_context(|| format!("cannot read {}", path.display()))?,
        None => Settings::default(),
    };
    let _logging = logging::start(args.listen.log_format)?;
    serving::run(serve(args, settings))
}

fn read_settings(path: &Path) -> anyhow::Result<Settings> {
    let documents = funi_yaml::parse(&std::fs::read_to_string(path)?, SourceId(0))?;
    let mut documents = documents.iter().map(funi_yaml::Node::to_json).filter(|document| !document.is_null());
    let settings = documents.next().map(serde_json::from_value).transpose()?.unwrap_or_default();
    ensure!(documents.next().is_none(), "it has more than one document");
    Ok(settings)
}

/// The API's login, and the state folder if that is where its password is.
fn login(args: &Args) -> anyhow::Result<(Login, Option<StateFolder>)> {
    if let Some(path) = &args.password_file {
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!text.trim().is_empty(), "{} holds no password", path.display());
        return Ok((Login::new("admin", text.trim()), None));
    }
    let folder =
        args.state.clone().map_or_else(|| StateFolder::root().map(|root| root.join("operator")), Ok)?;
    let state = StateFolder::open(&folder)?;
    tracing::info!("the API's user is admin, and its password is in {}", state.password_file().display());
    Ok((Login::new("admin", &state.password()?), Some(state)))
}

async fn serve(args: &Args, settings: Settings) -> anyhow::Result<()> {
    let (login, state) = login(args)?;
    let listeners = args.listen.bind()?;
    let address = listeners.gateway.local_addr()?;
    // Without it other commands ask for a login, and that is all.
    let _advertised = state.as_ref().map(|state| state.advertise(address));

    let variable = |name| std::env::var(name).ok();
    let nats = args
        .nats
        .clone()
        .map(|url| NatsAddress { url, login: variable("NATS_USER").zip(variable("NATS_PASSWORD")) });
    let queue = JetStreamQueue::connect(nats, args.listen.queue_limit).await.context("cannot use --nats")?;
    let member = match variable("POD_NAME").zip(variable("POD_UID")) {
        Some((name, uid)) => Member { name, pod_uid: Some(uid) },
        None => Member { name: format!("outside-{:08x}", fastrand::u32(..)), pod_uid: None },
    };
    let is_in_pod = member.pod_uid.is_some();
    let own_addresses = own_addresses(&settings.gateway_url, &args.namespace);

    let outputs =
        settings.outputs_host.as_ref().map(|_| funi_proxy::listen(&[(address.ip(), OUTPUTS_PORT).into()]));
    let outputs = outputs.transpose().with_context(|| format!("cannot listen on port {OUTPUTS_PORT}"))?;

    let client = funi_kubernetes::connect().await?;
    let peers = ClusterPeers::join(&client, &args.namespace, member).await?;
    let cluster = Cluster::start(
        client,
        args.namespace.clone(),
        settings,
        funi_package::check_starlark,
        peers.leading(),
    )
    .await;
    let mut signals = Signals::listen()?;
    let backend = Backend {
        name: "kubernetes",
        store: cluster.clone(),
        replicas: cluster.clone(),
        queue,
        peers: Arc::clone(&peers) as _,
    };
    let platform = Platform::start(&args.listen, listeners, backend, login, own_addresses)?;
    tokio::spawn(Arc::clone(&cluster).show_faults(platform.front.api.dispatcher.faults()));
    if let Some(listener) = outputs {
        tokio::spawn(funi_proxy::serve_with_http2(listener, Outputs::new(cluster)));
    }
    tracing::info!("serving on http://{address}");
    if let Some(address) = platform.front.dashboard {
        tracing::info!("the dashboard is at http://{address}");
    }

    signals.next().await;
    peers.resign();
    let stop = async {
        if is_in_pod {
            platform.front.is_leaving.store(true, Ordering::Relaxed);
            tokio::time::sleep(SERVICE_LAG).await;
        }
        platform.drain().await;
    };
    tokio::select! {
        () = stop => {}
        () = signals.next() => {}
    }
    peers.leave().await;
    Ok(())
}

/// The `HOST:PORT`s by which a callback may name this gateway.
fn own_addresses(gateway_url: &str, namespace: &str) -> Vec<String> {
    let service =
        ["", ".svc", ".svc.cluster.local"].map(|domain| format!("gateway.{namespace}{domain}:8080"));
    let given = gateway_url.strip_prefix("http://").map(|address| address.trim_end_matches('/').to_owned());
    service.into_iter().chain(given).collect()
}
