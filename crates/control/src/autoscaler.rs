//! Measures each function that is awake, once a second, and scales it.

mod scaler;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use funi_events::Dispatcher;
use funi_gateway::{Gateway, Status};
use funi_model::{Id, Metric};
use funi_platform::{Activity, Backend};
use tokio::time::{Instant, MissedTickBehavior};

use self::scaler::{Observation, Scaler};

const TICK: Duration = Duration::from_secs(1);

pub struct Autoscaler {
    gateway: Arc<Gateway>,
    backend: Backend,
    dispatcher: Arc<Dispatcher>,
    tracked: HashMap<Id, Tracked>,
}

/// Kept only while a function is awake, so sleeping ones cost nothing.
struct Tracked {
    scaler: Scaler,
    status: Status,
    at: Instant,
}

impl Autoscaler {
    pub fn new(gateway: Arc<Gateway>, backend: Backend, dispatcher: Arc<Dispatcher>) -> Self {
        Self { gateway, backend, dispatcher, tracked: HashMap::new() }
    }

    pub async fn run(mut self) {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let own = self.measure();
            let load = self.backend.peers.exchange(own).await.unwrap_or_default();
            let backlogs =
                if load.is_empty() { BTreeMap::new() } else { self.backend.queue.backlogs().await };
            for (id, activity) in load {
                let pending = backlogs.get(&id).map_or(0, |backlog| backlog.pending);
                self.scale(&id, activity, pending).await;
            }
        }
    }

    fn measure(&mut self) -> HashMap<Id, Activity> {
        let now = Instant::now();
        let mut before = std::mem::take(&mut self.tracked);
        let mut load = HashMap::new();
        for route in self.gateway.awake() {
            let status = route.status();
            let mut activity =
                Activity { rate: 0.0, concurrency: f64::from(status.active), idle: status.idle };
            let scaler = before.remove(&route.id).map_or_else(Scaler::default, |last| {
                let elapsed = (now - last.at).max(TICK / 2);
                let ended =
                    status.counters.durations.count().saturating_sub(last.status.counters.durations.count());
                activity.rate = to_float(ended) / elapsed.as_secs_f64();
                activity.concurrency =
                    status.active_time.saturating_sub(last.status.active_time).div_duration_f64(elapsed);
                last.scaler
            });
            load.insert(route.id.clone(), activity);
            self.tracked.insert(route.id.clone(), Tracked { scaler, status, at: now });
        }
        load
    }

    async fn scale(&mut self, id: &Id, activity: Activity, pending: u64) {
        let Some(Tracked { scaler, status, at }) = self.tracked.get_mut(id) else { return };
        let scaling = &status.function.workload.scaling;
        let load = match scaling.metric {
            Metric::Rps => activity.rate,
            Metric::Capacity => activity.concurrency,
            Metric::Queue => to_float(pending),
            Metric::Cpu => self.backend.replicas.usage(id).await.unwrap_or_default().millicores,
        };
        let (demand, idle) = match self.dispatcher.demand(id) {
            Some(demand) => (demand.replicas, activity.idle.min(demand.idle)),
            None => (0.0, activity.idle),
        };
        let count =
            scaler.decide(scaling, Observation { at: *at, replicas: status.desired, load, demand, idle });
        match count {
            _ if count == status.desired => return,
            0 => tracing::info!(function = %id, "idle, going to sleep"),
            _ => tracing::info!(function = %id, "scaling from {} to {count} replicas", status.desired),
        }
        self.backend.replicas.scale(id, count, status.ready.clone()).await;
    }
}

fn to_float(count: u64) -> f64 {
    u32::try_from(count).unwrap_or(u32::MAX).into()
}
