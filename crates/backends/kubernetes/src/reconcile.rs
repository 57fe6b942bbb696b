//! The leader's work: takes each function that has changed, a few at a time, and tries again after a failure.

mod function;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use funi_model::Id;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use self::function::{Notes, reconcile};
use crate::Cluster;

const AT_ONCE: usize = 16;
/// A write that lost a race is soon worth trying again. The pause doubles from there.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

pub(crate) async fn run(
    cluster: Arc<Cluster>,
    mut dirty: mpsc::UnboundedReceiver<Id>,
    mut leading: watch::Receiver<bool>,
) {
    loop {
        let leads = *leading.borrow_and_update();
        let work = async {
            if leads {
                lead(&cluster, &mut dirty).await;
            }
            while dirty.recv().await.is_some() {}
        };
        tokio::select! {
            () = work => return,
            Ok(()) = leading.changed() => {}
        }
    }
}

/// Each function once, in order, and none while it is being worked on.
#[derive(Default)]
struct Backlog {
    order: VecDeque<Id>,
    wanted: HashSet<Id>,
    running: HashSet<Id>,
}

impl Backlog {
    fn add(&mut self, id: Id) {
        if self.wanted.insert(id.clone()) && !self.running.contains(&id) {
            self.order.push_back(id);
        }
    }

    fn begin(&mut self) -> Option<Id> {
        let id = (self.running.len() < AT_ONCE).then(|| self.order.pop_front())??;
        self.wanted.remove(&id);
        self.running.insert(id.clone());
        Some(id)
    }

    fn end(&mut self, id: &Id) {
        self.running.remove(id);
        self.order.extend(self.wanted.get(id).cloned());
    }
}

async fn lead(cluster: &Cluster, dirty: &mut mpsc::UnboundedReceiver<Id>) {
    let mut backlog = Backlog::default();
    cluster.state.lock().ids().for_each(|(_, id)| backlog.add(id));
    let (mut running, mut timers) = (FuturesUnordered::new(), FuturesUnordered::new());
    let mut failures = HashMap::<Id, u32>::new();
    let mut notes = HashMap::<Id, Notes>::new();
    // A timer that is not listed here was overtaken by an earlier one.
    let mut due = HashMap::<Id, Instant>::new();
    loop {
        while let Some(id) = backlog.begin() {
            let left = notes.remove(&id).unwrap_or_default();
            running.push(async move { (reconcile(cluster, &id, left).await, id) });
        }
        tokio::select! {
            Some(id) = dirty.recv() => backlog.add(id),
            Some((id, at)) = timers.next() => if due.get(&id) == Some(&at) {
                due.remove(&id);
                backlog.add(id);
            },
            Some((outcome, id)) = running.next() => {
                backlog.end(&id);
                let failed = failures.remove(&id).unwrap_or(0);
                let at = match outcome {
                    Ok(left) => {
                        let Some(at) = left.due() else { continue };
                        notes.insert(id.clone(), left);
                        at
                    }
                    Err(error) => {
                        if failed == 5 {
                            tracing::warn!(function = %id, "cannot reconcile, and will keep trying: {error}");
                        }
                        failures.insert(id.clone(), failed + 1);
                        Instant::now() + FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(failed)).min(LONGEST_PAUSE)
                    }
                };
                if due.get(&id).is_none_or(|set| at < *set) {
                    due.insert(id.clone(), at);
                    timers.push(sleep_until(at).map(move |()| (id, at)));
                }
            }
            else => return,
        }
    }
}
