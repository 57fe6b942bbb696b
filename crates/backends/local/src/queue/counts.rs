//! What is known of the queues without reading the database: their lengths, and which calls are leased.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use funi_backend::{Backlog, QueueError, Watch, Watchers};
use funi_model::Id;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

/// New calls leave this much of the disk free, or a quarter of a small disk, because finishing a call takes room too.
const RESERVE: u64 = 64 << 20;
/// The bytes that a call takes on disk in addition to its request.
const OVERHEAD: u64 = 256;
const SPACE_CHECK_PERIOD: Duration = Duration::from_millis(100);

/// The value of the column `calls.function`.
pub(super) fn key(function: &Id) -> String {
    [&function.name, ".", &function.namespace].concat()
}

pub(super) fn function_of(key: &str) -> Id {
    let (name, namespace) = key.rsplit_once('.').unwrap_or((key, ""));
    Id::new(name, namespace)
}

pub(super) struct QueueCounts {
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queues: HashMap<Id, FunctionQueue>,
    leased: HashMap<Uuid, CancellationToken>,
    watchers: Watchers<Id>,
    /// When the free space was last measured, and how many bytes of it have not been reserved since.
    space: Option<(Instant, u64)>,
}

#[derive(Default)]
struct FunctionQueue {
    backlog: Backlog,
    /// The calls that have been admitted and are not committed yet.
    reserved: u64,
    changed: Arc<Notify>,
}

/// A reservation in the queue for one call that is being stored.
pub(super) struct Reservation {
    counts: Arc<QueueCounts>,
    pub(super) function: Id,
}

impl Reservation {
    pub(super) fn release(self, is_stored: bool, is_dead: bool) {
        self.counts.change(&self.function, |queue| {
            queue.reserved -= 1;
            queue.backlog.dead += u64::from(is_stored && is_dead);
            queue.backlog.pending += u64::from(is_stored && !is_dead);
            queue.backlog.submitted += u64::from(is_stored && !is_dead);
        });
    }
}

impl QueueCounts {
    pub(super) fn count(database: &Connection) -> rusqlite::Result<HashMap<Id, Backlog>> {
        let mut backlogs = HashMap::<Id, Backlog>::new();
        for (condition, is_dead) in [("IS NULL", false), ("IS NOT NULL", true)] {
            let mut counts = database.prepare(&format!(
                "SELECT function, count(*) FROM calls WHERE reason {condition} GROUP BY 1"
            ))?;
            for row in counts.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, i64>(1)?)))? {
                let (function, count) = row?;
                let backlog = backlogs.entry(function_of(&function)).or_default();
                *(if is_dead { &mut backlog.dead } else { &mut backlog.pending }) = count.unsigned_abs();
            }
        }
        Ok(backlogs)
    }

    pub(super) fn new(backlogs: HashMap<Id, Backlog>, folder: PathBuf) -> Self {
        let queues = backlogs
            .into_iter()
            .map(|(id, backlog)| (id, FunctionQueue { backlog, ..FunctionQueue::default() }))
            .collect();
        Self { folder, state: Mutex::new(State { queues, ..State::default() }) }
    }

    pub(super) fn reserve(
        self: &Arc<Self>,
        function: Id,
        bytes: usize,
        limit: u64,
    ) -> Result<Reservation, QueueError> {
        let state = &mut *self.state.lock();
        let queue = queue_of(&mut state.queues, &function);
        if queue.backlog.pending + queue.backlog.dead + queue.reserved >= limit {
            return Err(QueueError::Full(limit));
        }
        state.space.take_if(|(asked, _)| asked.elapsed() > SPACE_CHECK_PERIOD);
        let (_, space) = state.space.get_or_insert_with(|| (Instant::now(), usable_space(&self.folder)));
        // A call is written twice: to the write-ahead log, and later to the database.
        *space = space.checked_sub(2 * (bytes as u64 + OVERHEAD)).ok_or(QueueError::NoSpace)?;
        queue.reserved += 1;
        Ok(Reservation { counts: Arc::clone(self), function })
    }

    /// Whether the disk has room for a small call.
    pub(super) fn has_space(&self) -> bool {
        usable_space(&self.folder) >= 2 * OVERHEAD
    }

    pub(super) fn update(&self, function: &Id, change: impl FnOnce(&mut Backlog)) {
        self.change(function, |queue| change(&mut queue.backlog));
    }

    fn change(&self, function: &Id, change: impl FnOnce(&mut FunctionQueue)) {
        let state = &mut *self.state.lock();
        let queue = queue_of(&mut state.queues, function);
        let was_empty = queue.backlog.pending == 0;
        change(queue);
        queue.changed.notify_one();
        if was_empty && queue.backlog.pending > 0 {
            state.watchers.send(function);
        }
    }

    pub(super) fn changes(&self, function: &Id) -> Arc<Notify> {
        Arc::clone(&queue_of(&mut self.state.lock().queues, function).changed)
    }

    pub(super) fn backlog(&self, function: &Id) -> Backlog {
        self.state.lock().queues.get(function).map(|queue| queue.backlog).unwrap_or_default()
    }

    pub(super) fn backlogs(&self) -> BTreeMap<Id, Backlog> {
        let state = self.state.lock();
        let used = state.queues.iter().filter(|(_, queue)| queue.backlog != Backlog::default());
        used.map(|(id, queue)| (id.clone(), queue.backlog)).collect()
    }

    pub(super) fn watch(&self) -> Watch<Id> {
        let state = &mut *self.state.lock();
        state
            .watchers
            .add(state.queues.iter().filter(|(_, queue)| queue.backlog.pending > 0).map(|(id, _)| id.clone()))
    }

    /// Returns the token that cancels the lease, or `None` if the call is leased already.
    pub(super) fn lease(&self, call: Uuid) -> Option<CancellationToken> {
        match self.state.lock().leased.entry(call) {
            Entry::Occupied(_) => None,
            Entry::Vacant(entry) => Some(entry.insert(CancellationToken::new()).clone()),
        }
    }

    pub(super) fn end_lease(&self, function: &Id, call: Uuid) {
        self.state.lock().leased.remove(&call);
        self.change(function, |_| {});
    }

    pub(super) fn cancel(&self, call: Uuid) {
        self.state.lock().leased.get(&call).inspect(|lease| lease.cancel());
    }
}

fn queue_of<'a>(queues: &'a mut HashMap<Id, FunctionQueue>, function: &Id) -> &'a mut FunctionQueue {
    queues.entry(function.clone()).or_default()
}

#[cfg_attr(target_os = "linux", expect(clippy::useless_conversion, reason = "the types differ by system"))]
fn usable_space(folder: &Path) -> u64 {
    // If the file system does not report its size, the write itself fails when it is full.
    let disk = nix::sys::statvfs::statvfs(folder).ok().filter(|disk| disk.blocks() > 0);
    disk.map_or(u64::MAX, |disk| {
        let bytes = |blocks| u64::from(blocks).saturating_mul(disk.fragment_size());
        bytes(disk.blocks_available()).saturating_sub(RESERVE.min(bytes(disk.blocks()) / 4))
    })
}
