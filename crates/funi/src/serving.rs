//! The arguments that `funi up` and `funi operator` share.

use funi_outbound::Allowed;
use funi_server::{DashboardAddress, LogFormat, Logging, ServerOptions};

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
    #[arg(long, value_name = "CALLS", default_value_t = ServerOptions::default().queue_limit)]
    queue_limit: u64,

    /// How the log on standard error is written
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl ListenArgs {
    /// Starts logging, and runs `serve` with the server's options until it returns.
    pub(crate) fn serve(
        &self,
        serve: impl AsyncFnOnce(ServerOptions) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let logging = Logging::start(match self.log_format {
            Format::Text => LogFormat::Text,
            Format::Json => LogFormat::Json,
        })?;
        let options = ServerOptions {
            listen: self.listen.clone(),
            dashboard: match self.dashboard.as_deref() {
                None => DashboardAddress::Default,
                Some("off") => DashboardAddress::Off,
                Some(address) => DashboardAddress::Given(address.into()),
            },
            allowed_hosts: self.allow_host.clone(),
            callback_allow: self.callback_allow.clone(),
            queue_limit: self.queue_limit,
            logs: logging.logs.clone(),
        };
        funi_server::block_on(async {
            tokio::select! {
                outcome = serve(options) => outcome,
                never = crate::memory::keep_returning() => match never {},
            }
        })
    }
}
