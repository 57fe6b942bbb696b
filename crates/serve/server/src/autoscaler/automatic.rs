//! The scaling of a function that sets no type and no target: more replicas while calls queue and cores are free.

use funi_backend::Activity;

use super::cpu::Reading;

/// Without a `max_inflight`, calls are taken to queue once a replica has more than this many at once.
const CALLS_PER_REPLICA: f64 = 4.0;
/// A replica that uses this much CPU is probably bound by one thread, so that a second call has to wait.
const BUSY_MILLICORES: f64 = 700.0;
/// Less idle time than this does not count as a free core.
const FREE_CORE: f64 = 0.5;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pressure {
    /// The mean number of calls that were open.
    open_calls: f64,
    /// The replicas that those calls would fill.
    filled_replicas: f64,
    /// It is `None` until the first read of the CPU usage has finished.
    pub(super) reading: Option<Reading>,
    /// Whether replicas that were added are not ready yet, so that their effect is not known.
    pub(super) is_starting: bool,
}

impl Pressure {
    pub(super) fn of(activity: &Activity, max_inflight: Option<u32>) -> Self {
        let filled_replicas = match max_inflight {
            Some(limit) => activity.concurrency / f64::from(limit.max(1)),
            // Only calls that end count here. A stream that stays open, such as a WebSocket, makes no other call wait.
            None => activity.concurrency.min(activity.time) / CALLS_PER_REPLICA,
        };
        Self { open_calls: activity.concurrency, filled_replicas, ..Self::default() }
    }

    /// One call at a time never needs a second replica, and so no measurement either.
    pub(super) fn may_need_more_than_one(&self) -> bool {
        self.open_calls > 1.05
    }

    /// The replicas that the calls could use, if there were cores for them.
    pub(super) fn wanted(&self) -> f64 {
        if !self.may_need_more_than_one() {
            return 0.0;
        }
        let millicores = self.reading.and_then(|reading| reading.millicores).unwrap_or_default();
        self.filled_replicas.max((millicores / BUSY_MILLICORES).min(self.open_calls.round()))
    }

    /// The most replicas that the function may grow to now.
    pub(super) fn ceiling(&self, replicas: u32) -> f64 {
        let replicas = f64::from(replicas);
        let Some(Reading { millicores, cores }) = self.reading.filter(|_| !self.is_starting) else {
            return replicas;
        };
        match cores {
            // Other programs may be using the rest of the machine, but a replica on each core gets its share of that.
            Some(cores)
                if replicas < cores.total
                    && millicores.unwrap_or_default() / 1000.0 <= cores.total - FREE_CORE =>
            {
                cores.total
            }
            Some(cores) if cores.idle < FREE_CORE => replicas,
            // A cluster's scheduler decides whether there is room.
            _ => replicas * 2.0,
        }
    }
}
