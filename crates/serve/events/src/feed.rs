//! The delivery loop. It takes work from a queue or a broker as fast as the function has room for it.

use std::time::Duration;

use funi_model::Id;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::Dispatcher;

/// Calls that run at once for a function without `max_inflight`.
const USUAL_CONCURRENCY: usize = 64;
const MOST_CONCURRENCY: usize = 1024;
/// How often the limit is computed again while no call ends, so that new replicas get work.
const RECOUNT: Duration = Duration::from_millis(250);

/// A source of work for one function: its queue, or a subscription to a broker.
pub(crate) trait Feed: Send {
    type Work: Send;

    /// Waits for up to `most` pieces of work. An empty list means that the feed has ended.
    fn lease(&mut self, most: usize) -> impl Future<Output = Vec<Self::Work>> + Send;

    /// Delivers one piece of work, and acknowledges it.
    fn deliver(&self, work: Self::Work) -> impl Future<Output = ()> + Send + 'static;

    /// The feed's own limit on the work that runs at once.
    fn concurrency(&self) -> Option<usize> {
        None
    }
}

impl Dispatcher {
    /// Returns once the feed has ended or `stop` is cancelled, and the work under way has ended.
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
}
