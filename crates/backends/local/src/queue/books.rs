//! What is known of the queues without asking the disk: their lengths, and which calls are leased.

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

/// Left free on the disk, or a quarter of a smaller one, since finishing a call takes room too.
const RESERVE: u64 = 64 << 20;
/// What a call takes on disk beside its request.
const OVERHEAD: u64 = 256;
const SPACE_CHECK_PERIOD: Duration = Duration::from_millis(100);

pub(super) fn key(function: &Id) -> String {
    [&function.name, ".", &function.namespace].concat()
}

pub(super) fn function_of(key: &str) -> Id {
    let (name, namespace) = key.rsplit_once('.').unwrap_or((key, ""));
    Id::new(name, namespace)
}

pub(super) struct Books {
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queues: HashMap<Id, Book>,
    leased: HashMap<Uuid, CancellationToken>,
    watchers: Watchers<Id>,
    /// When the disk was last asked, and how many bytes may still be taken since.
    space: Option<(Instant, u64)>,
}

#[derive(Default)]
struct Book {
    backlog: Backlog,
    /// Calls on their way to the disk.
    reserved: u64,
    changed: Arc<Notify>,
}

/// Room for one call that is being stored.
pub(super) struct Place {
    books: Arc<Books>,
    pub(super) function: Id,
}

impl Place {
    pub(super) fn release(self, is_stored: bool, is_dead: bool) {
        self.books.change(&self.function, |book| {
            book.reserved -= 1;
            book.backlog.dead += u64::from(is_stored && is_dead);
            book.backlog.pending += u64::from(is_stored && !is_dead);
            book.backlog.submitted += u64::from(is_stored && !is_dead);
        });
    }
}

impl Books {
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
        let queues =
            backlogs.into_iter().map(|(id, backlog)| (id, Book { backlog, ..Book::default() })).collect();
        Self { folder, state: Mutex::new(State { queues, ..State::default() }) }
    }

    pub(super) fn reserve(
        self: &Arc<Self>,
        function: Id,
        bytes: usize,
        limit: u64,
    ) -> Result<Place, QueueError> {
        let state = &mut *self.state.lock();
        let book = book(&mut state.queues, &function);
        if book.backlog.pending + book.backlog.dead + book.reserved >= limit {
            return Err(QueueError::Full(limit));
        }
        state.space.take_if(|(asked, _)| asked.elapsed() > SPACE_CHECK_PERIOD);
        let (_, space) = state.space.get_or_insert_with(|| (Instant::now(), usable_space(&self.folder)));
        // Twice, for the write-ahead log and for the database.
        *space = space.checked_sub(2 * (bytes as u64 + OVERHEAD)).ok_or(QueueError::NoSpace)?;
        book.reserved += 1;
        Ok(Place { books: Arc::clone(self), function })
    }

    pub(super) fn update(&self, function: &Id, change: impl FnOnce(&mut Backlog)) {
        self.change(function, |book| change(&mut book.backlog));
    }

    fn change(&self, function: &Id, change: impl FnOnce(&mut Book)) {
        let state = &mut *self.state.lock();
        let book = book(&mut state.queues, function);
        let was_empty = book.backlog.pending == 0;
        change(book);
        book.changed.notify_one();
        if was_empty && book.backlog.pending > 0 {
            state.watchers.send(function);
        }
    }

    pub(super) fn changes(&self, function: &Id) -> Arc<Notify> {
        Arc::clone(&book(&mut self.state.lock().queues, function).changed)
    }

    pub(super) fn backlog(&self, function: &Id) -> Backlog {
        self.state.lock().queues.get(function).map(|book| book.backlog).unwrap_or_default()
    }

    pub(super) fn backlogs(&self) -> BTreeMap<Id, Backlog> {
        let state = self.state.lock();
        let used = state.queues.iter().filter(|(_, book)| book.backlog != Backlog::default());
        used.map(|(id, book)| (id.clone(), book.backlog)).collect()
    }

    pub(super) fn watch(&self) -> Watch<Id> {
        let state = &mut *self.state.lock();
        state
            .watchers
            .add(state.queues.iter().filter(|(_, book)| book.backlog.pending > 0).map(|(id, _)| id.clone()))
    }

    /// `None` if the call is leased already.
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

fn book<'a>(queues: &'a mut HashMap<Id, Book>, function: &Id) -> &'a mut Book {
    queues.entry(function.clone()).or_default()
}

#[cfg_attr(target_os = "linux", expect(clippy::useless_conversion, reason = "the types differ by system"))]
fn usable_space(folder: &Path) -> u64 {
    // A file system that does not say is left to fail the write itself.
    let disk = nix::sys::statvfs::statvfs(folder).ok().filter(|disk| disk.blocks() > 0);
    disk.map_or(u64::MAX, |disk| {
        let bytes = |blocks| u64::from(blocks).saturating_mul(disk.fragment_size());
        bytes(disk.blocks_available()).saturating_sub(RESERVE.min(bytes(disk.blocks()) / 4))
    })
}
