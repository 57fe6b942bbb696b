//! Keeps each function that has work waiting as busy as it can be, and no busier.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use funi_model::Id;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::Dispatcher;

/// Calls that run at once for a function without `max_inflight`.
const USUAL_CONCURRENCY: usize = 64;
const MOST_CONCURRENCY: usize = 1024;
/// How soon new replicas are noticed while all calls are long ones.
const RECOUNT: Duration = Duration::from_millis(250);
const AFTER_FAILURE: Duration = Duration::from_secs(1);

/// A queue, or a subscription to a broker.
pub(crate) trait Feed: Send {
    type Work: Send;

    /// Waits for up to `most` pieces of work. None means that the feed has run dry.
    fn lease(&mut self, most: usize) -> impl Future<Output = Vec<Self::Work>> + Send;

    /// Does one piece, up to its acknowledgement.
    fn deliver(&self, work: Self::Work) -> impl Future<Output = ()> + Send + 'static;

    /// Its own bound on the work that runs at once.
    fn concurrency(&self) -> Option<usize> {
        None
    }
}

impl Dispatcher {
    /// Returns once the feed is dry or `stop` is cancelled, and the work under way has ended.
    pub(crate) async fn work(&self, function: &Id, mut feed: impl Feed, stop: &CancellationToken) {
        let mut running = JoinSet::new();
        let take_work = async {
            loop {
                while running.try_join_next().is_some() {}
                let seats = self.gateway.route(function).and_then(|route| route.seats());
                let limit = seats.into_iter().chain(feed.concurrency()).min().unwrap_or(USUAL_CONCURRENCY);
                let room = limit.min(MOST_CONCURRENCY).saturating_sub(running.len());
                if room == 0 {
                    let _ = timeout(RECOUNT, running.join_next()).await;
                    continue;
                }
                let leased = feed.lease(room).await;
                if leased.is_empty() {
                    return;
                }
                for work in leased {
                    running.spawn(feed.deliver(work));
                }
            }
        };
        stop.run_until_cancelled(take_work).await;
        while running.join_next().await.is_some() {}
    }

    pub(crate) async fn run_queues(self: Arc<Self>, stop: CancellationToken) {
        let mut announced = self.backend.queue.watch();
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
            let (dispatcher, stop) = (Arc::clone(&self), stop.clone());
            workers.spawn(async move {
                dispatcher
                    .work(&function, QueueFeed { dispatcher: &dispatcher, function: &function }, &stop)
                    .await;
                function
            });
        }
        while workers.join_next().await.is_some() {}
    }
}

struct QueueFeed<'a> {
    dispatcher: &'a Arc<Dispatcher>,
    function: &'a Id,
}

impl Feed for QueueFeed<'_> {
    type Work = funi_backend::Lease;

    async fn lease(&mut self, most: usize) -> Vec<Self::Work> {
        loop {
            match self.dispatcher.backend.queue.lease(self.function, most).await {
                Ok(leases) => return leases,
                Err(error) => tracing::warn!(function = %self.function, "cannot read its queue: {error}"),
            }
            sleep(AFTER_FAILURE).await;
        }
    }

    fn deliver(&self, lease: Self::Work) -> impl Future<Output = ()> + Send + 'static {
        Arc::clone(self.dispatcher).deliver(lease)
    }
}
