//! The Starlark replica: a small process that serves one script over HTTP.

mod context;
mod guard;
mod pod;
mod reply;
mod request;
mod script;
mod send;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use funi_proxy::{Listener, Peer, Request, Response, Service, body};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::net::UnixListener;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use self::guard::Guard;
use self::script::Script;

/// The most that a handler can be sent.
const BODY_LIMIT: usize = 64 << 20;
/// Handlers that run at once. Further calls wait.
const THREADS: usize = 32;

/// What a replica reads from its standard input. It writes one byte to its standard output once it listens.
#[derive(Debug, Serialize, Deserialize)]
pub struct Setup {
    pub file: String,
    pub source: String,
    pub params: serde_json::Map<String, serde_json::Value>,
    pub environment: BTreeMap<String, String>,
    pub socket: PathBuf,
}

/// The replica's whole life. It ends with its process.
pub fn serve() -> anyhow::Result<()> {
    guarded(load_and_serve)
}

/// The same, as a pod's first process.
pub fn serve_in_pod() -> anyhow::Result<()> {
    guarded(pod::load_and_serve)
}

/// Calls the handler once, as a Job's pod.
pub fn run_in_pod() -> anyhow::Result<()> {
    guarded(pod::load_and_call)
}

fn guarded(life: impl AsyncFnOnce(Arc<Guard>) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime =
        runtime.enable_all().max_blocking_threads(THREADS).thread_stack_size(script::STACK_BYTES).build()?;
    let outcome = runtime.block_on(async {
        let guard = Arc::new(Guard::new());
        tokio::select! {
            cause = guard.until_breached() => Err(cause),
            outcome = life(Arc::clone(&guard)) => outcome,
        }
    });
    // A script that cannot be stopped is why the process ends, so nothing waits for it.
    runtime.shutdown_background();
    outcome
}

async fn load_and_serve(guard: Arc<Guard>) -> anyhow::Result<()> {
    // A replica may be started ahead of need, so all that needs no script is done before one is read.
    let prepare = || (Script::prepare(), io::read_to_string(io::stdin()));
    let (globals, setup) = spawn_blocking(prepare).await?;
    let setup: Setup = serde_json::from_str(&setup?)?;
    let listener = UnixListener::bind(&setup.socket)
        .with_context(|| format!("cannot listen on {}", setup.socket.display()))?;
    let (_waiting, running) = guard.watch();
    let script = spawn_blocking(move || Script::load(globals, &setup, &running)).await??;
    io::stdout().write_all(b"\n")?;
    funi_proxy::serve(
        Listener::Unix(listener),
        Arc::new(Replica { script, guard }),
        CancellationToken::new(),
    )
    .await;
    Ok(())
}

struct Replica {
    script: Script,
    guard: Arc<Guard>,
}

#[funi_proxy::async_trait]
impl Service for Replica {
    async fn handle(self: Arc<Self>, request: Request, _: Peer) -> Response {
        let (head, content) = request.into_parts();
        let content = match body::read(content, BODY_LIMIT).await {
            Ok(content) => content,
            Err(error) => return funi_proxy::reply::unreadable(&error),
        };
        // The gateway closes the connection at the deadline, which drops this future and cancels the script.
        let (_waiting, running) = self.guard.watch();
        let call =
            spawn_blocking(move || self.script.call(http::Request::from_parts(head, content), &running));
        call.await.unwrap_or_else(|_| failed())
    }
}

/// The cause may hold anything that the script knows, so the caller is not told.
fn failed() -> Response {
    funi_proxy::reply::error(StatusCode::INTERNAL_SERVER_ERROR, "the function failed; its log says why")
}

fn log(text: &str) {
    // The log's reader is gone only when the replica is being killed.
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}
