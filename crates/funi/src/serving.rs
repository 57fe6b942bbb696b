//! What the commands that serve share: their address, their runtime, and how they stop.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use funi_api::autoscaler::Autoscaler;
use funi_api::{Api, Dashboard, Front, History, Hosts, Login};
use funi_backend::Backend;
use funi_events::{CallbackRules, Dispatcher};
use funi_gateway::Gateway;
use funi_outbound::{Allowed, Reach};
use funi_proxy::Listener;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::logging;

/// Each call takes two descriptors or more. Children inherit the limit, and some slow down if it is huge.
const OPEN_FILES: u64 = 65_536;

/// How long connections get, once no call is open, to send what they still hold.
const LAST_BYTES: Duration = Duration::from_secs(5);

const DASHBOARD_PORT: u16 = 8079;

#[derive(Debug, clap::Args)]
pub(crate) struct ListenArgs {
    /// The address to serve on; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,

    /// The dashboard's address, or `off` [default: 127.0.0.1:8079, or a free port if that one is taken]
    #[arg(long, value_name = "ADDR")]
    dashboard: Option<String>,

    /// On loopback, also serve requests for this host name
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_host: Vec<String>,

    /// Beyond loopback, let callbacks reach this private host, address or network
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    callback_allow: Vec<Allowed>,

    /// The most async calls and dead letters that one function may have
    #[arg(long, value_name = "CALLS", default_value_t = 1_000_000)]
    pub queue_limit: u64,

    /// How the log on standard error is written
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: logging::Format,
}

pub(crate) struct Listeners {
    pub gateway: TcpListener,
    dashboard: Option<TcpListener>,
}

impl ListenArgs {
    pub(crate) fn bind(&self) -> anyhow::Result<Listeners> {
        let gateway = bind("--listen", &self.listen)?;
        let dashboard = match self.dashboard.as_deref() {
            Some("off") => None,
            Some(address) => Some(bind("--dashboard", address)?),
            None => {
                Some(funi_proxy::listen(&[DASHBOARD_PORT, 0].map(|port| (Ipv4Addr::LOCALHOST, port).into()))?)
            }
        };
        Ok(Listeners { gateway, dashboard })
    }
}

fn bind(flag: &str, address: &str) -> anyhow::Result<TcpListener> {
    let found = address.to_socket_addrs();
    let first =
        found.with_context(|| format!("{flag} {address} is not an address such as 127.0.0.1:8080"))?.min();
    funi_proxy::listen(first.as_slice())
        .with_context(|| format!("cannot listen on {address}; {flag} takes another address"))
}

/// Where this machine reaches a listener.
pub(crate) fn reachable(listening: SocketAddr) -> SocketAddr {
    if listening.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, listening.port()).into() } else { listening }
}

pub(crate) fn run<T>(serve: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        // The lower limit is enough to serve with.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(OPEN_FILES)), hard);
    }
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        tokio::select! {
            outcome = serve => outcome,
            never = crate::memory::keep_returning() => match never {},
        }
    });
    // This drops the tasks that are left, which kills their processes.
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}

pub(crate) struct Signals([Signal; 2]);

impl Signals {
    pub(crate) fn listen() -> std::io::Result<Self> {
        // A limit on the size of files then fails the write, as a full disk does, and ends nothing.
        drop(signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?);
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

/// Gateway, API, dashboard, autoscaler and delivery, running over one backend.
pub(crate) struct Platform {
    pub front: Front,
    /// Cancelled to stop taking calls.
    pub stop: CancellationToken,
    server: JoinHandle<()>,
    delivery: JoinHandle<()>,
}

impl Platform {
    /// `own_addresses` are the `HOST:PORT`s by which functions know this gateway.
    pub(crate) fn start(
        args: &ListenArgs,
        Listeners { gateway: listener, dashboard }: Listeners,
        backend: Backend,
        login: Login,
        own_addresses: Vec<String>,
    ) -> std::io::Result<Self> {
        let address = listener.local_addr()?;
        let reach = if address.ip().is_loopback() {
            Reach::Private
        } else {
            Reach::Public(args.callback_allow.clone())
        };
        let gateway = Gateway::start(backend.store.watch(), Arc::clone(&backend.replicas));
        let dispatcher =
            Dispatcher::new(Arc::clone(&gateway), backend.clone(), CallbackRules { reach, own_addresses });

        let stop = CancellationToken::new();
        let delivery = tokio::spawn(Arc::clone(&dispatcher).run(stop.clone()));
        let api = Arc::new(Api {
            gateway,
            backend,
            dispatcher,
            check_starlark: funi_package::check_starlark,
            history: History::default(),
        });
        tokio::spawn(Autoscaler::new(Arc::clone(&api)).run());
        let front = Front {
            api,
            login,
            hosts: Hosts::for_listener(address, args.allow_host.clone()),
            dashboard: dashboard.as_ref().map(TcpListener::local_addr).transpose()?,
            is_leaving: Arc::default(),
        };
        if let Some((listener, own)) = dashboard.zip(front.dashboard) {
            let hosts = Hosts::for_listener(own, args.allow_host.clone());
            let dashboard = Dashboard { front: Arc::new(front.clone()), hosts, gateway: reachable(address) };
            tokio::spawn(funi_proxy::serve(Listener::Tcp(listener), Arc::new(dashboard), stop.clone()));
        }
        let server =
            tokio::spawn(funi_proxy::serve(Listener::Tcp(listener), Arc::new(front.clone()), stop.clone()));
        Ok(Self { front, stop, server, delivery })
    }

    /// Takes no more calls, and waits for the open ones for as long as their functions allow.
    pub(crate) async fn drain(self) {
        self.stop.cancel();
        let busy = || self.front.api.gateway.routes().into_iter().filter(|route| route.status().active > 0);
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
            let _ = timeout(LAST_BYTES, async { tokio::join!(self.server, self.delivery) }).await;
        } else {
            // A call that is cut off now stays queued, with no failure counted.
            self.delivery.abort();
        }
    }
}
