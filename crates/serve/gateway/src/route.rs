//! One function as the gateway sees it: its replicas, how busy each is, and who waits for one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use funi_backend::{Endpoint, Function, Impact, Problem, ReplicaId, ReplicaSet, Replicas};
use funi_model::Id;
use http::StatusCode;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::call::Seat;
use crate::{Counters, Refusal, Window};

/// How long a call waits while every replica is full.
pub(crate) const SEAT_WAIT: Duration = Duration::from_secs(10);
const MOST_WAITING: usize = 10_000;

pub struct Route {
    pub id: Id,
    pub(crate) replicas: Arc<dyn Replicas>,
    state: Mutex<State>,
}

/// A function's present state, for the autoscaler and the API.
#[derive(Clone, Debug)]
pub struct Status {
    pub function: Arc<Function>,
    pub desired: u32,
    /// The replicas that take calls, least busy first.
    pub ready: Vec<ReplicaId>,
    pub problem: Option<Problem>,
    /// Calls in flight or waiting.
    pub active: u32,
    /// The time that all calls so far have been active, those that still are included.
    pub active_time: Duration,
    pub idle: Duration,
    pub counters: Counters,
}

impl Status {
    pub fn available(&self) -> u32 {
        u32::try_from(self.ready.len()).unwrap_or(u32::MAX)
    }
}

struct Slot {
    endpoint: Endpoint,
    inflight: u32,
}

type Waiter = oneshot::Sender<Result<Seat, Refusal>>;

struct State {
    function: Arc<Function>,
    desired: u32,
    problem: Option<Problem>,
    slots: Vec<Slot>,
    /// When the function last went from no ready replica to some.
    ready_since: Instant,
    /// Where the next search starts, so that equally busy replicas take turns.
    turn: usize,
    waiters: VecDeque<Waiter>,
    active: u32,
    active_time: Duration,
    active_changed: Instant,
    counters: Counters,
}

impl State {
    fn count_active(&mut self, now: Instant, change: i32) {
        self.active_time += now.saturating_duration_since(self.active_changed) * self.active;
        self.active_changed = self.active_changed.max(now);
        self.active = self.active.saturating_add_signed(change);
    }

    fn least_busy(&mut self, avoid: Option<&ReplicaId>) -> Option<Endpoint> {
        let limit = self.function.workload.max_inflight.unwrap_or(u32::MAX);
        self.turn = (self.turn + 1).checked_rem(self.slots.len())?;
        let (later, first) = self.slots.split_at_mut(self.turn);
        let slot = (first.iter_mut().chain(later))
            .filter(|slot| slot.inflight < limit)
            .min_by_key(|slot| (Some(&slot.endpoint.id) == avoid, slot.inflight))?;
        slot.inflight += 1;
        Some(slot.endpoint.clone())
    }

    fn stall(&self) -> Option<Refusal> {
        let problem = self.problem.as_ref().filter(|problem| problem.impact == Impact::Refusing)?;
        self.slots.is_empty().then(|| Refusal::Stalled(problem.summary().into()))
    }

    /// When a call that began to wait at `start` gives up, and why.
    fn patience(&self, start: Instant) -> (Instant, Refusal) {
        if self.slots.is_empty() {
            let wake = self.function.workload.timeouts.wake;
            (start + wake, Refusal::NotReady(wake))
        } else {
            (start.max(self.ready_since) + SEAT_WAIT, Refusal::Busy)
        }
    }
}

impl Route {
    pub(crate) fn new(function: Arc<Function>, replicas: Arc<dyn Replicas>) -> Arc<Self> {
        let now = Instant::now();
        let id = function.workload.id.clone();
        let state = State {
            function,
            desired: 0,
            problem: None,
            slots: Vec::new(),
            ready_since: now,
            turn: 0,
            waiters: VecDeque::new(),
            active: 0,
            active_time: Duration::ZERO,
            active_changed: now,
            counters: Counters::default(),
        };
        Arc::new(Self { id, replicas, state: Mutex::new(state) })
    }

    pub fn function(&self) -> Arc<Function> {
        Arc::clone(&self.state.lock().function)
    }

    pub(crate) fn is_in_use(&self) -> bool {
        let state = self.state.lock();
        state.desired > 0 || state.counters.window.calls > 0
    }

    /// For one reader alone.
    pub fn take_window(&self) -> Window {
        std::mem::take(&mut self.state.lock().counters.window)
    }

    /// How many calls it takes at once, if `max_inflight` limits that. Asleep it counts as one replica.
    pub fn seats(&self) -> Option<usize> {
        let state = self.state.lock();
        Some((state.function.workload.max_inflight? as usize).saturating_mul(state.slots.len().max(1)))
    }

    pub fn status(&self) -> Status {
        let state = self.state.lock();
        let unchanged = state.active_changed.elapsed();
        let mut slots: Vec<&Slot> = state.slots.iter().collect();
        slots.sort_by_key(|slot| slot.inflight);
        Status {
            function: Arc::clone(&state.function),
            desired: state.desired,
            ready: slots.into_iter().map(|slot| slot.endpoint.id.clone()).collect(),
            problem: state.problem.clone(),
            active: state.active,
            active_time: state.active_time + unchanged * state.active,
            idle: if state.active == 0 { unchanged } else { Duration::ZERO },
            counters: state.counters.clone(),
        }
    }

    pub(crate) fn set_function(self: &Arc<Self>, function: Arc<Function>) {
        let mut state = self.state.lock();
        state.function = function;
        self.serve_waiters(state);
    }

    pub(crate) fn set_replicas(self: &Arc<Self>, set: ReplicaSet) {
        let mut state = self.state.lock();
        let now = Instant::now();
        if state.slots.is_empty() {
            state.ready_since = now;
        }
        if state.desired == 0 && set.desired > 0 {
            // Idle time starts anew, however the function was woken.
            state.count_active(now, 0);
        }
        let known = std::mem::take(&mut state.slots);
        let inflight = |id: &ReplicaId| {
            known.iter().find(|slot| slot.endpoint.id == *id).map_or(0, |slot| slot.inflight)
        };
        state.slots = set
            .endpoints
            .into_iter()
            .map(|endpoint| Slot { inflight: inflight(&endpoint.id), endpoint })
            .collect();
        state.desired = set.desired;
        state.problem = set.problem;
        if state.desired == 0 && !state.waiters.is_empty() {
            // A call arrived just as the function was put to sleep.
            self.replicas.wake(&self.id);
        }
        self.serve_waiters(state);
    }

    pub(crate) fn begin_call(&self, now: Instant) -> Arc<Function> {
        let mut state = self.state.lock();
        state.count_active(now, 1);
        state.counters.started += 1;
        Arc::clone(&state.function)
    }

    pub(crate) fn end_call(&self, status: StatusCode, start: Instant) {
        let now = Instant::now();
        let mut state = self.state.lock();
        state.count_active(now, -1);
        state.counters.record(status, now - start);
    }

    /// Takes a place on the least busy replica, in the order of arrival when there is none.
    pub(crate) async fn take_seat(self: &Arc<Self>, avoid: Option<&ReplicaId>) -> Result<Seat, Refusal> {
        let answer = {
            let mut state = self.state.lock();
            if let Some(endpoint) = state.least_busy(avoid) {
                return Ok(Seat::new(self, endpoint));
            }
            if state.desired == 0 {
                self.replicas.wake(&self.id);
            }
            if let Some(refusal) = state.stall() {
                return Err(refusal);
            }
            if state.waiters.len() >= MOST_WAITING {
                state.waiters.retain(|waiter| !waiter.is_closed());
            }
            if state.waiters.len() >= MOST_WAITING {
                return Err(Refusal::Crowded);
            }
            let (waiter, answer) = oneshot::channel();
            state.waiters.push_back(waiter);
            answer
        };
        Box::pin(self.wait(answer)).await
    }

    async fn wait(&self, mut answer: oneshot::Receiver<Result<Seat, Refusal>>) -> Result<Seat, Refusal> {
        let start = Instant::now();
        loop {
            let (limit, refusal) = self.state.lock().patience(start);
            let now = Instant::now();
            if now >= limit {
                return Err(refusal);
            }
            // The limit changes once a replica is ready, so it is read again within the shorter wait.
            if let Ok(answered) = tokio::time::timeout_at(limit.min(now + SEAT_WAIT), &mut answer).await {
                return answered.unwrap_or(Err(refusal));
            }
        }
    }

    pub(crate) fn leave_seat(self: &Arc<Self>, replica: &ReplicaId) {
        let mut state = self.state.lock();
        if let Some(slot) = state.slots.iter_mut().find(|slot| slot.endpoint.id == *replica) {
            slot.inflight = slot.inflight.saturating_sub(1);
        }
        self.serve_waiters(state);
    }

    fn serve_waiters(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        let mut answers = Vec::new();
        while let Some(waiter) = state.waiters.pop_front() {
            if waiter.is_closed() {
                continue;
            }
            if let Some(endpoint) = state.least_busy(None) {
                answers.push((waiter, Ok(Seat::new(self, endpoint))));
            } else if let Some(refusal) = state.stall() {
                answers.push((waiter, Err(refusal)));
            } else {
                state.waiters.push_front(waiter);
                break;
            }
        }
        // A seat whose caller has just left is dropped here, and takes the lock to free its place.
        drop(state);
        for (waiter, answer) in answers {
            let _ = waiter.send(answer);
        }
    }
}
