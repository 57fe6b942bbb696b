//! The replicas that each function's scalers ask for, kept for the autoscaler.

use std::collections::HashMap;
use std::time::Duration;

use funi_model::Id;
use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Demand {
    pub replicas: f64,
    /// The time since a scaler was last active. It is zero while one is.
    pub idle: Duration,
}

/// For each function, the replicas that are asked for, and since when no scaler has been active.
#[derive(Default)]
pub(crate) struct Demands(Mutex<HashMap<Id, (f64, Option<Instant>)>>);

impl Demands {
    pub(crate) fn set(&self, function: &Id, replicas: f64, is_active: bool) {
        let mut demands = self.0.lock();
        match (is_active, demands.get_mut(function)) {
            (true, _) => drop(demands.insert(function.clone(), (replicas, None))),
            (false, Some(known)) => *known = (replicas, known.1.or(Some(Instant::now()))),
            (false, None) => {}
        }
    }

    pub(crate) fn get(&self, function: &Id) -> Option<Demand> {
        let (replicas, inactive_since) = *self.0.lock().get(function)?;
        Some(Demand { replicas, idle: inactive_since.map_or(Duration::ZERO, |since| since.elapsed()) })
    }

    pub(crate) fn forget(&self, function: &Id) {
        self.0.lock().remove(function);
    }
}
