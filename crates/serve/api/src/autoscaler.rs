//! Measures each function that is awake, once a second, and if this gateway leads, scales it.

mod scaler;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use funi_backend::{Activity, Backend};
use funi_gateway::Status;
use funi_model::{Id, Metric};
use tokio::time::{Instant, MissedTickBehavior};

use self::scaler::{Observation, Scaler};
use crate::Api;
use crate::history::Sample;

const TICK: Duration = Duration::from_secs(1);

pub struct Autoscaler {
    api: Arc<Api>,
    tracked: HashMap<Id, Tracked>,
}

/// Kept only while a function is in use, so sleeping ones cost nothing.
struct Tracked {
    scaler: Scaler,
    status: Status,
    at: Instant,
}

impl Autoscaler {
    pub fn new(api: Arc<Api>) -> Self {
        Self { api, tracked: HashMap::new() }
    }

    pub async fn run(mut self) {
        let Backend { peers, queue, .. } = self.api.backend.clone();
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let load = peers.exchange(self.measure()).await;
            let sample = |(id, activity): (&Id, _)| {
                Some((id.clone(), Sample::new(activity, self.tracked.get(id)?.status.available())))
            };
            self.api.history.record(load.iter().filter_map(sample).collect());
            if load.is_empty() || !*peers.leading().borrow() {
                continue;
            }
            let backlogs = queue.backlogs().await;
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
        for route in self.api.gateway.in_use() {
            let (status, window, last) = (route.status(), route.take_window(), before.remove(&route.id));
            let elapsed = last.as_ref().map_or(TICK, |last| (now - last.at).max(TICK / 2));
            let activity = Activity {
                rate: f64::from(window.calls) / elapsed.as_secs_f64(),
                errors: f64::from(window.errors) / elapsed.as_secs_f64(),
                time: window.time.div_duration_f64(elapsed),
                slowest: window.slowest,
                concurrency: last.as_ref().map_or(f64::from(status.active), |last| {
                    status.active_time.saturating_sub(last.status.active_time).div_duration_f64(elapsed)
                }),
                idle: status.idle,
            };
            load.insert(route.id.clone(), activity);
            let scaler = last.map(|last| last.scaler).unwrap_or_default();
            self.tracked.insert(route.id.clone(), Tracked { scaler, status, at: now });
        }
        load
    }

    async fn scale(&mut self, id: &Id, activity: Activity, pending: u64) {
        let Some(Tracked { scaler, status, at }) = self.tracked.get_mut(id) else { return };
        if status.desired == 0 {
            return;
        }
        let scaling = &status.function.workload.scaling;
        let load = match scaling.metric {
            Metric::Automatic | Metric::Rps => activity.rate,
            Metric::Capacity => activity.concurrency,
            Metric::Queue => to_float(pending),
            Metric::Cpu => self.api.backend.replicas.usage(id).await.unwrap_or_default().millicores,
        };
        let (demand, idle) = match self.api.dispatcher.demand(id) {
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
        self.api.backend.replicas.scale(id, count, status.ready.clone()).await;
    }
}

fn to_float(count: u64) -> f64 {
    u32::try_from(count).unwrap_or(u32::MAX).into()
}
