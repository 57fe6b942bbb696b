//! Keeps each function that has calls waiting as busy as it can be, and no busier.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use funi_model::Id;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Dispatcher;

/// Calls that run at once for a function without `max_inflight`.
const USUAL_CONCURRENCY: usize = 64;
const MOST_CONCURRENCY: usize = 1024;
/// How soon new replicas are noticed while all calls are long ones.
const RECOUNT: Duration = Duration::from_millis(250);
const AFTER_FAILURE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
struct Deliveries {
    tasks: TaskTracker,
    abandoned: CancellationToken,
}

impl Deliveries {
    fn spawn(&self, delivery: impl Future<Output = ()> + Send + 'static) -> JoinHandle<Option<()>> {
        self.tasks.spawn(self.abandoned.clone().run_until_cancelled_owned(delivery))
    }
}

impl Dispatcher {
    /// Delivers until `stop` is cancelled, and returns once the calls under way have been settled. Dropping
    /// it gives those calls back to the queue.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let deliveries = Deliveries::default();
        let _abandon = deliveries.abandoned.clone().drop_guard();
        let mut announced = self.queue.watch();
        let mut workers = JoinSet::new();
        // Whether the function was announced again while its worker may have been on its way out.
        let mut working = HashMap::<Id, bool>::new();
        loop {
            let function = tokio::select! {
                () = stop.cancelled() => break,
                Some(function) = announced.recv() => match working.get_mut(&function) {
                    Some(again) => {
                        *again = true;
                        continue;
                    }
                    None => function,
                },
                Some(Ok(function)) = workers.join_next() => match working.remove(&function) {
                    Some(true) => function,
                    _ => continue,
                },
            };
            working.insert(function.clone(), false);
            workers.spawn(Arc::clone(&self).work(function, deliveries.clone()));
        }
        workers.shutdown().await;
        deliveries.tasks.close();
        deliveries.tasks.wait().await;
    }

    /// Returns the function's id once its queue is empty.
    async fn work(self: Arc<Self>, function: Id, deliveries: Deliveries) -> Id {
        // Dropping these handles leaves the deliveries running.
        let mut running = FuturesUnordered::new();
        loop {
            while let Some(Some(_)) = running.next().now_or_never() {}
            let room = self.concurrency(&function).saturating_sub(running.len());
            if room == 0 {
                let _ = timeout(RECOUNT, running.next()).await;
                continue;
            }
            match self.queue.lease(&function, room).await {
                Ok(leases) if leases.is_empty() => return function,
                Ok(leases) => running.extend(
                    leases.into_iter().map(|lease| deliveries.spawn(Arc::clone(&self).deliver(lease))),
                ),
                Err(error) => {
                    tracing::warn!(%function, "cannot read its queue: {error}");
                    sleep(AFTER_FAILURE).await;
                }
            }
        }
    }

    fn concurrency(&self, function: &Id) -> usize {
        let seats = self.gateway.route(function).and_then(|route| route.seats());
        seats.map_or(USUAL_CONCURRENCY, |seats| seats.min(MOST_CONCURRENCY))
    }
}
