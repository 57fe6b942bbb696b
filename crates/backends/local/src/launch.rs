//! Starts one replica of a revision.

mod container;
mod making;
mod once;
mod process;
mod scratch;
mod sidecar;
mod source;
mod starlark;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use funi_host::janitor::Janitor;
use funi_host::{Child, Lines, describe_exit};
use funi_model::{Code, OutputsAddress, ReplicaContext, Workload};
use funi_proxy::Handler;
use tokio_util::task::TaskTracker;

pub use self::container::{Containers, Door};
use self::making::Made;
pub(crate) use self::making::Making;
pub use self::once::{Failure, RunOptions};
use self::scratch::Scratch;
use self::sidecar::{Access, Sidecar};
pub use self::sidecar::{SidecarMaker, listen_ahead};
pub use self::starlark::StarlarkProcesses;
use crate::revision::Revision;

/// What any program needs to run. Nothing else of this process's environment reaches a function.
const INHERITED: [&str; 6] = ["PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR"];

/// What all replicas on this machine share.
pub struct Machine {
    pub starlark: StarlarkProcesses,
    pub containers: Containers,
    pub sidecar: SidecarMaker,
    pub gateway_url: String,
    pub janitor: Arc<Janitor>,
}

/// A replica that listens.
pub(crate) struct Running {
    pub(crate) handler: Arc<dyn Handler>,
    /// `None` for a program that is started for each call.
    pub(crate) child: Option<Child>,
    /// The process whose tree is its usage.
    pub(crate) process: Option<i32>,
    /// Where it is checked, unless the function names a path.
    pub(crate) health_path: Option<&'static str>,
    /// Its port and files, which are given up with it.
    _resources: Box<dyn Send + Sync>,
}

impl Running {
    fn new(handler: Arc<dyn Handler>, child: Option<Child>, resources: impl Send + Sync + 'static) -> Self {
        Self {
            handler,
            process: child.as_ref().map(Child::id),
            child,
            health_path: None,
            _resources: Box::new(resources),
        }
    }
}

pub(crate) struct Launch<'a> {
    pub(crate) machine: &'a Arc<Machine>,
    pub(crate) revision: &'a Revision,
    pub(crate) log: Lines,
    /// Waited for before this program ends.
    pub(crate) tasks: &'a TaskTracker,
}

impl Launch<'_> {
    /// Gets the code onto this machine and makes it ready, which takes as long as it takes.
    pub(crate) async fn fetch(&self) -> Result<(), String> {
        match self.revision.code() {
            Code::Image(image) => self.pull(image).await.map(drop).map_err(|error| error.to_string()),
            Code::Source(_) | Code::HandlerImage(_) | Code::RepositoryImage => {
                self.revision.made(self.machine, &self.log).await.map(drop)
            }
            Code::Process(_) | Code::Starlark(_) => Ok(()),
        }
    }

    /// The error says why the replica did not start.
    pub(crate) async fn start(&self) -> Result<Running, String> {
        match self.revision.code() {
            Code::Image(image) => Box::pin(self.container(image)).await,
            Code::Source(_) | Code::HandlerImage(_) | Code::RepositoryImage => {
                match self.revision.made(self.machine, &self.log).await? {
                    Made::Image(image) => Box::pin(self.container(&image)).await,
                    Made::Server(server) => self.source(server).await,
                }
            }
            Code::Process(process) => self.process(process).await,
            Code::Starlark(script) => self.starlark(&script.file, &script.source).await,
        }
        .map_err(|error| error.to_string())
    }

    fn workload(&self) -> &Workload {
        self.revision.workload()
    }

    fn loopback_sidecar(&self) -> std::io::Result<Option<Sidecar>> {
        let access = if self.workload().has_framework { Access::Open } else { Access::Token };
        self.sidecar(std::net::Ipv4Addr::LOCALHOST.into(), access)
    }

    fn scratch(&self) -> std::io::Result<Scratch> {
        Scratch::create(&self.machine.janitor, &self.revision.secret_files)
    }

    /// `port` is the one that the replica listens on, if any.
    fn environment(
        &self,
        scratch: &Scratch,
        port: u16,
        sidecar: Option<&Sidecar>,
    ) -> BTreeMap<OsString, OsString> {
        let secrets = scratch.secrets();
        let context = ReplicaContext {
            gateway_url: &self.machine.gateway_url,
            secrets_folder: &secrets.to_string_lossy(),
            port,
            outputs: sidecar.map(|sidecar| OutputsAddress {
                host: "127.0.0.1",
                port: sidecar.port,
                token: sidecar.token.as_deref(),
            }),
            runs_once: false,
        };
        inherited()
            .chain(self.variables(&context).into_iter().map(|(name, value)| (name.into(), value.into())))
            .collect()
    }

    /// The platform's environment variables, with the function's own laid over them.
    fn variables(&self, context: &ReplicaContext<'_>) -> BTreeMap<String, String> {
        let platform =
            context.variables(self.workload()).into_iter().map(|(name, value)| (name.to_owned(), value));
        platform.chain(self.workload().environment.clone()).collect()
    }
}

fn inherited() -> impl Iterator<Item = (OsString, OsString)> {
    INHERITED.into_iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?)))
}

type LaunchError = Box<dyn std::error::Error + Send + Sync>;

/// Waits for `ready`, unless the program ends first.
async fn unless_it_ends<T>(child: &mut Child, ready: impl Future<Output = T>) -> Result<T, LaunchError> {
    tokio::select! {
        biased;
        exit = child.wait() => Err(format!("it ended with {} before it was ready", describe_exit(&exit)).into()),
        value = ready => Ok(value),
    }
}
