//! Finds a container engine that works, and the way from its containers back to the gateway.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::process::Stdio;
use std::sync::Arc;

use funi_host::Program;
use funi_host::janitor::Janitor;
use tokio::sync::OnceCell;

const ENGINES: [&str; 3] = ["docker", "podman", "nerdctl"];

/// Serves functions on one more address of this machine, and returns it with its port.
pub type Door = Box<dyn Fn(IpAddr) -> io::Result<SocketAddr> + Send + Sync>;

pub struct Containers {
    gateway: SocketAddr,
    door: Door,
    janitor: Arc<Janitor>,
    found: OnceCell<Found>,
}

#[derive(Clone)]
pub(super) struct Found {
    pub(super) name: &'static str,
    /// With this process's whole environment, which says where the engine is.
    pub(super) program: Program,
    /// Where a container reaches the gateway.
    pub(super) gateway_url: String,
    /// This machine's address on the containers' network.
    pub(super) bridge: Option<IpAddr>,
}

impl Containers {
    pub fn new(gateway: SocketAddr, door: Door, janitor: Arc<Janitor>) -> Self {
        Self { gateway, door, janitor, found: OnceCell::new() }
    }

    /// A failure is not remembered, since the engine may be started later.
    pub(super) async fn engine(&self) -> Result<&Found, String> {
        self.found.get_or_try_init(|| self.find()).await
    }

    pub(crate) async fn engine_name(&self) -> Result<&'static str, String> {
        self.engine().await.map(|engine| engine.name)
    }

    async fn find(&self) -> Result<Found, String> {
        let choice = std::env::var("FUNI_ENGINE").ok().filter(|choice| !choice.is_empty());
        let mut causes = Vec::new();
        for name in ENGINES.into_iter().filter(|name| choice.as_ref().is_none_or(|choice| choice == name)) {
            let Ok(mut program) = Program::find(&[name.into()], None, std::env::vars_os().collect()) else {
                continue;
            };
            program.janitor = Some(Arc::clone(&self.janitor));
            let mut engine = Found { name, program, gateway_url: String::new(), bridge: None };
            match engine.ask(&["version"]).await {
                Ok(_) => {
                    engine.bridge = engine.find_bridge().await;
                    engine.gateway_url = self.gateway_url(&engine);
                    return Ok(engine);
                }
                Err(cause) => causes.push(format!("{name}: {cause}")),
            }
        }
        Err(match choice {
            _ if !causes.is_empty() => format!("no container engine works ({})", causes.join("; ")),
            Some(choice) => {
                format!("FUNI_ENGINE is `{choice}`, which is not a docker, podman or nerdctl on PATH")
            }
            None => "an `image` needs a container engine, and none of docker, podman and nerdctl is on PATH"
                .into(),
        })
    }

    fn gateway_url(&self, engine: &Found) -> String {
        let (listens_on, port) = (self.gateway.ip(), self.gateway.port());
        let address = match engine.bridge {
            _ if !listens_on.is_loopback() && !listens_on.is_unspecified() => Some(self.gateway),
            Some(bridge) if listens_on.is_unspecified() => Some((bridge, port).into()),
            // A container's loopback is its own.
            Some(bridge) => (self.door)(bridge).ok(),
            None => None,
        };
        let host = engine.host_name();
        address.map_or_else(|| format!("http://{host}:{port}"), |address| format!("http://{address}"))
    }
}

impl Found {
    /// What a command prints, or the last line of its complaint.
    pub(super) async fn ask(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = self.program.command();
        let output = command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output().await;
        let output = output.map_err(|error| error.to_string())?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
        }
        Err(String::from_utf8_lossy(&output.stderr).trim().lines().last().unwrap_or_default().to_owned())
    }

    /// The container's first process, if it is one of this machine.
    pub(super) async fn process_of(&self, container: &str) -> Option<i32> {
        let answer = self
            .ask(&["container", "inspect", "--format", "{{.State.Pid}} {{.Id}}", container])
            .await
            .ok()?;
        let (process, id) = answer.split_once(' ')?;
        // An engine in a virtual machine gives the numbers of that machine.
        std::fs::read_to_string(format!("/proc/{process}/cgroup"))
            .ok()
            .filter(|groups| groups.contains(id))?;
        process.parse().ok()
    }

    /// What containers call this machine where it has no bridge.
    pub(super) fn host_name(&self) -> &'static str {
        if self.name == "podman" { "host.containers.internal" } else { "host.docker.internal" }
    }

    pub(super) async fn address_of(&self, container: &str) -> Option<IpAddr> {
        let format = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
        self.ask(&["container", "inspect", "--format", format, container]).await.ok()?.parse().ok()
    }

    /// There is none where the containers are in a virtual machine, or in a namespace of a user's own.
    async fn find_bridge(&self) -> Option<IpAddr> {
        let is_podman = self.name == "podman";
        if !cfg!(target_os = "linux") || (is_podman && !nix::unistd::geteuid().is_root()) {
            return None;
        }
        let (network, subnets) = if is_podman { ("podman", ".Subnets") } else { ("bridge", ".IPAM.Config") };
        let format = format!("{{{{range {subnets}}}}}{{{{.Gateway}}}} {{{{end}}}}");
        let gateways = self.ask(&["network", "inspect", "--format", &format, network]).await.ok()?;
        let bridge: IpAddr = gateways.split_whitespace().next()?.parse().ok()?;
        // Podman makes its bridge with the first container.
        (is_podman || std::net::UdpSocket::bind((bridge, 0)).is_ok()).then_some(bridge)
    }
}
