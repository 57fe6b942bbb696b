//! The replicas of this machine: one supervisor for each function in the store.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use funi_backend::{
    Change, LogLine, LogQuery, ReplicaId, ReplicaSet, Replicas, Store, Usage, UsageError, Watch, Watchers,
};
use funi_model::Id;
use futures_util::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_util::task::TaskTracker;

use crate::launch::Machine;
use crate::logs::Log;
use crate::supervisor::{Message, Supervisor};
use crate::usage::Meter;

pub struct LocalReplicas(Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) machine: Arc<Machine>,
    pub(crate) store: Arc<dyn Store>,
    /// Supervisors and replicas.
    pub(crate) tasks: TaskTracker,
    meter: Meter,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    functions: HashMap<Id, Supervised>,
    watchers: Watchers<(Id, ReplicaSet)>,
}

struct Supervised {
    inbox: UnboundedSender<Message>,
    log: Arc<Log>,
    set: ReplicaSet,
    processes: Vec<i32>,
}

impl Supervised {
    fn send(&self, message: Message) {
        // A supervisor ends only when it is told to, as its entry is removed.
        let _ = self.inbox.send(message);
    }
}

impl LocalReplicas {
    pub fn runner(&self) -> crate::Runner {
        crate::Runner(Arc::clone(&self.0))
    }

    pub fn start(store: Arc<dyn Store>, machine: Machine) -> Arc<Self> {
        let mut changes = store.watch();
        let shared = Arc::new(Shared {
            machine: Arc::new(machine),
            store,
            tasks: TaskTracker::new(),
            meter: Meter::default(),
            state: Mutex::default(),
        });
        while let Ok(change) = changes.try_recv() {
            shared.apply(change);
        }
        let follower = Arc::clone(&shared);
        tokio::spawn(async move {
            while let Some(change) = changes.recv().await {
                follower.apply(change);
            }
        });
        Arc::new(Self(shared))
    }

    /// Drains and stops every replica.
    pub async fn stop(&self) {
        self.0.tasks.close();
        {
            let state = &mut *self.0.state.lock();
            for (id, supervised) in state.functions.drain() {
                supervised.send(Message::Stop);
                state.watchers.send(&(id, ReplicaSet::refusing("funi is stopping")));
            }
        }
        self.0.tasks.wait().await;
        funi_build::until_stopped().await;
    }

    fn send(&self, function: &Id, message: Message) {
        if let Some(supervised) = self.0.state.lock().functions.get(function) {
            supervised.send(message);
        }
    }
}

impl Shared {
    fn apply(self: &Arc<Self>, change: Change) {
        let functions = &mut self.state.lock().functions;
        match change {
            Change::Put(_) if self.tasks.is_closed() => {}
            Change::Put(function) => {
                if let Some(supervised) = functions.get(&function.workload.id) {
                    return supervised.send(Message::Put(function));
                }
                let (inbox, messages) = unbounded_channel();
                let log = Arc::<Log>::default();
                let supervised = Supervised {
                    inbox: inbox.clone(),
                    log: Arc::clone(&log),
                    set: ReplicaSet::default(),
                    processes: Vec::new(),
                };
                functions.insert(function.workload.id.clone(), supervised);
                self.tasks
                    .spawn(Box::new(Supervisor::new(Arc::clone(self), inbox, log, function)).run(messages));
            }
            Change::Deleted(id) => {
                functions.remove(&id).into_iter().for_each(|supervised| supervised.send(Message::Stop));
            }
        }
    }

    /// `inbox` tells the function's supervisor from that of a deleted function of the same name.
    pub(crate) fn publish(
        &self,
        id: &Id,
        inbox: &UnboundedSender<Message>,
        set: ReplicaSet,
        processes: Vec<i32>,
    ) {
        let state = &mut *self.state.lock();
        if let Some(supervised) =
            state.functions.get_mut(id).filter(|supervised| supervised.inbox.same_channel(inbox))
        {
            (supervised.set, supervised.processes) = (set.clone(), processes);
            state.watchers.send(&(id.clone(), set));
        }
    }
}

#[async_trait]
impl Replicas for LocalReplicas {
    fn watch(&self) -> Watch<(Id, ReplicaSet)> {
        let state = &mut *self.0.state.lock();
        state
            .watchers
            .add(state.functions.iter().map(|(id, supervised)| (id.clone(), supervised.set.clone())))
    }

    fn wake(&self, function: &Id) {
        self.send(function, Message::Wake);
    }

    async fn scale(&self, function: &Id, count: u32, remove_first: Vec<ReplicaId>) {
        self.send(function, Message::Scale { count, remove_first });
    }

    async fn usage(&self, function: &Id) -> Result<Usage, UsageError> {
        let processes =
            self.0.state.lock().functions.get(function).ok_or(UsageError::NotMeasured)?.processes.clone();
        if processes.is_empty() { None } else { self.0.meter.measure(&processes).await }
            .ok_or(UsageError::NotMeasured)
    }

    fn logs(&self, function: &Id, query: LogQuery) -> BoxStream<'static, LogLine> {
        let state = self.0.state.lock();
        state
            .functions
            .get(function)
            .map_or_else(|| stream::empty().boxed(), |supervised| supervised.log.read(query))
    }
}
