//! Runs a function once: it gets one empty POST, its reply is printed, and a 2xx means success.

use std::io::{self, Write};

use funi_host::describe_exit;
use funi_proxy::{Body, body};
use tokio::signal::unix::{SignalKind, signal};

use super::config::Config;
use super::function::{self, Function, STOP_TIME};
use crate::fork::BUFFER_LIMIT;

/// This environment variable is set in the container of a run.
pub(super) const VARIABLE: &str = "FUNI_RUN";

pub(super) async fn call(config: Config) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let Function { handler, server, mut child } = function::start(&config).await?;
    let call = async {
        if let Some(server) = &server {
            server.until_listening().await;
        }
        let request = http::Request::post("/").body(Body::default()).map_err(io::Error::other)?;
        let reply = handler.call(request).await;
        let (head, content) = reply
            .map_err(|failure| io::Error::other(format!("the handler gave no reply: {failure}")))?
            .into_parts();
        let content = body::read(content, BUFFER_LIMIT).await.map_err(io::Error::other)?;
        io::stdout().write_all(&content).and_then(|()| io::stdout().flush())?;
        if head.status.is_success() {
            Ok(())
        } else {
            Err(io::Error::other(format!("the handler answered {}", head.status)))
        }
    };
    let outcome = tokio::select! {
        outcome = call => outcome,
        Some(exit) = async { Some(child.as_mut()?.wait().await) } => {
            Err(io::Error::other(format!("fprocess ended with {}", describe_exit(&exit))))
        }
        _ = terminate.recv() => Err(io::Error::other("it was told to stop")),
    };
    if let Some(child) = child {
        child.stop(STOP_TIME).await;
    }
    outcome
}
