//! The options that both backends' servers take, and the ports that they lead to.

use std::net::{Ipv4Addr, ToSocketAddrs};
use std::sync::Arc;

use anyhow::Context;
use funi_backend::Logs;
use funi_outbound::Allowed;
use tokio::net::TcpListener;

const DASHBOARD_PORT: u16 = 8079;

#[derive(Clone)]
pub struct ServerOptions {
    /// The gateway's `HOST:PORT`. Port 0 takes a free one.
    pub listen: String,
    pub dashboard: DashboardAddress,
    /// The host names that a listener on loopback accepts besides its own.
    pub allowed_hosts: Vec<String>,
    /// The private destinations that callbacks may reach when the gateway listens beyond loopback.
    pub callback_allow: Vec<Allowed>,
    /// The most async calls and dead letters that one function may have.
    pub queue_limit: u64,
    /// The functions' logs. Give those of [`Logging`](crate::Logging) to have the platform's messages in them.
    pub logs: Arc<Logs>,
}

#[derive(Clone, Debug)]
pub enum DashboardAddress {
    Off,
    /// Port 8079 on loopback, or a free port if that one is taken.
    Default,
    Given(String),
}

/// A free port on loopback, and no dashboard.
impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:0".into(),
            dashboard: DashboardAddress::Off,
            allowed_hosts: Vec::new(),
            callback_allow: Vec::new(),
            queue_limit: 1_000_000,
            logs: Arc::default(),
        }
    }
}

pub(crate) struct Listeners {
    pub(crate) gateway: TcpListener,
    pub(crate) dashboard: Option<TcpListener>,
}

impl ServerOptions {
    pub(crate) fn bind(&self) -> anyhow::Result<Listeners> {
        let gateway = bind("--listen", &self.listen)?;
        let dashboard = match &self.dashboard {
            DashboardAddress::Off => None,
            DashboardAddress::Given(address) => Some(bind("--dashboard", address)?),
            DashboardAddress::Default => {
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
