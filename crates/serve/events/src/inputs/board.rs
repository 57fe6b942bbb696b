//! What inputs and scalers have found, for the status and for the autoscaler.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use funi_model::Id;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::Dispatcher;

/// For each function with faults, a line for each input, output or scaler that has one.
pub type Faults = BTreeMap<Id, BTreeMap<String, String>>;

/// What a function's scalers ask for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Demand {
    pub replicas: f64,
    /// Time since a scaler was last active. Zero while one is.
    pub idle: Duration,
}

#[derive(Default)]
pub(crate) struct Board {
    faults: watch::Sender<Faults>,
    /// With the time since when no scaler is active.
    demands: Mutex<HashMap<Id, (f64, Option<Instant>)>>,
}

impl Board {
    pub(super) fn report(&self, function: &Id, source: &str, fault: Option<String>) {
        let is_news =
            |faults: &Faults| faults.get(function).and_then(|known| known.get(source)) != fault.as_ref();
        // Each delivery clears the fault, and nearly always finds none.
        if !is_news(&self.faults.borrow()) {
            return;
        }
        self.faults.send_modify(|faults| {
            let own = faults.entry(function.clone()).or_default();
            if let Some(fault) = fault {
                tracing::warn!(%function, "{source}: {fault}");
                own.insert(source.to_owned(), fault);
            } else if own.remove(source).is_some() {
                tracing::info!(%function, "{source}: works again");
            }
            faults.retain(|_, own| !own.is_empty());
        });
    }

    pub(super) fn demand(&self, function: &Id, replicas: f64, is_active: bool) {
        let mut demands = self.demands.lock();
        match (is_active, demands.get_mut(function)) {
            (true, _) => drop(demands.insert(function.clone(), (replicas, None))),
            (false, Some(known)) => *known = (replicas, known.1.or(Some(Instant::now()))),
            (false, None) => {}
        }
    }

    pub(super) fn forget(&self, function: &Id) {
        self.demands.lock().remove(function);
        self.faults.send_if_modified(|faults| faults.remove(function).is_some());
    }
}

impl Dispatcher {
    /// Only the leader has any.
    pub fn faults(&self) -> watch::Receiver<Faults> {
        self.board.faults.subscribe()
    }

    pub fn demand(&self, function: &Id) -> Option<Demand> {
        let (replicas, inactive_since) = *self.board.demands.lock().get(function)?;
        Some(Demand { replicas, idle: inactive_since.map_or(Duration::ZERO, |since| since.elapsed()) })
    }
}
