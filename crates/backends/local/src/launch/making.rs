//! Installs, compiles or builds a revision's code, once for all its replicas.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use funi_build::{Builder, Options, Order, Progress, Runnable, Tools};
use funi_host::{Lines, Stream};
use funi_model::Code;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::Instant;

use super::Machine;
use crate::revision::Revision;

/// A failure may be the network's, so it is tried again: after this long, and then twice as long each time.
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_mins(10);

/// More builds of images at once would only slow each other.
static BUILDS: Semaphore = Semaphore::const_new(4);

#[derive(Clone)]
pub(crate) enum Made {
    Server(Arc<Runnable>),
    Image(String),
}

#[derive(Default)]
pub(crate) struct Making {
    outcome: Mutex<Option<Result<Made, Setback>>>,
    is_made: AtomicBool,
}

struct Setback {
    cause: String,
    at: Instant,
    pause: Duration,
}

impl Revision {
    /// Whether its code has yet to be installed, compiled or built.
    pub(crate) fn is_unmade(&self) -> bool {
        matches!(self.code(), Code::Source(_) | Code::HandlerImage(_) | Code::RepositoryImage)
            && !self.making.is_made.load(Ordering::Relaxed)
    }

    pub(crate) async fn made(&self, machine: &Machine, log: &Lines) -> Result<Made, String> {
        let mut outcome = self.making.outcome.lock().await;
        let pause = match &*outcome {
            Some(Ok(made)) => return Ok(made.clone()),
            Some(Err(setback)) if setback.at.elapsed() < setback.pause => return Err(setback.cause.clone()),
            Some(Err(setback)) => LONGEST_PAUSE.min(setback.pause * 2),
            None => FIRST_PAUSE,
        };
        let made = Box::pin(self.make(machine, log.clone())).await;
        self.making.is_made.store(made.is_ok(), Ordering::Relaxed);
        *outcome = Some(made.clone().map_err(|cause| Setback { cause, at: Instant::now(), pause }));
        made
    }

    async fn make(&self, machine: &Machine, log: Lines) -> Result<Made, String> {
        let tools = Tools::new(Some(Arc::clone(&machine.janitor)), move |progress| {
            if let Progress::Step(step) = progress {
                (log.sink)(Stream::Stderr, step);
            }
        });
        if let Code::Source(handler) = self.code() {
            let server = Runnable::prepare(&handler.lang, &handler.path, &self.handler_files, &tools).await;
            return server.map(|server| Made::Server(server.into())).map_err(|error| format!("{error:#}"));
        }
        let builder = Builder::new(machine.containers.engine_name().await?);
        let order = Order { workload: self.workload(), options: &Options::default(), logins: &self.logins };
        let _turn = BUILDS.acquire().await;
        let function = &self.workload().id;
        match builder.build(&order, &tools).await {
            Ok(built) => {
                if built.is_new {
                    tracing::info!(%function, "built {}", built.image);
                }
                Ok(Made::Image(built.image))
            }
            // A run of older code would pass for one of the newest.
            Err(error) if self.workload().run.is_some() => Err(format!("{error:#}")),
            // A restart must not take down a function whose repository is away, or whose newest commit is broken.
            Err(error) => {
                let last =
                    builder.last_built(self.workload(), &tools).await.ok_or_else(|| format!("{error:#}"))?;
                tracing::error!(%function, "the build failed, and the last good one serves: {error:#}");
                Ok(Made::Image(last))
            }
        }
    }
}
