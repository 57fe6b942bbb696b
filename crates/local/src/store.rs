//! The functions and secrets of this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use funi_model::{Declared, Id, Secret};
use funi_platform::{Change, Function, Origin, Store, StoreError, Watch};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::watchers::Watchers;

#[derive(Default)]
pub struct LocalStore {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    functions: BTreeMap<Id, Arc<Function>>,
    secrets: BTreeMap<Id, Secret>,
    watchers: Watchers<Change>,
}

/// What a package's files changed.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Difference {
    pub added: Vec<Id>,
    pub changed: Vec<Id>,
    pub removed: Vec<Id>,
}

impl LocalStore {
    /// Whether a package of just these would remove something.
    pub fn has_more_than(&self, functions: &[Declared], secrets: &[Secret]) -> bool {
        let state = self.state.lock();
        let functions: BTreeSet<&Id> = functions.iter().map(|declared| &declared.workload.id).collect();
        let secrets: BTreeSet<&Id> = secrets.iter().map(|secret| &secret.id).collect();
        state.functions.keys().any(|id| !functions.contains(id))
            || state.secrets.keys().any(|id| !secrets.contains(id))
    }

    /// Makes the functions and secrets that come from files exactly these.
    pub fn set_package(&self, functions: Vec<Declared>, secrets: Vec<Secret>) -> Difference {
        let state = &mut *self.state.lock();
        state.secrets = secrets.into_iter().map(|secret| (secret.id.clone(), secret)).collect();

        let mut difference = Difference::default();
        let kept: BTreeSet<&Id> = functions.iter().map(|declared| &declared.workload.id).collect();
        for (id, _) in state.functions.extract_if(.., |id, _| !kept.contains(id)) {
            state.watchers.send(&Change::Deleted(id.clone()));
            difference.removed.push(id);
        }
        for Declared { workload, file } in functions {
            let id = workload.id.clone();
            let known = state.functions.get(&id);
            match known {
                None => difference.added.push(id.clone()),
                Some(known) if known.workload != workload => difference.changed.push(id.clone()),
                Some(_) => {}
            }
            let created = known.map_or_else(Timestamp::now, |known| known.created);
            let function =
                Arc::new(Function { workload, origin: Origin::File(file), created, generation: 0 });
            // Sent even if it is the same, since its program or one of its secrets may not be.
            state.watchers.send(&Change::Put(Arc::clone(&function)));
            state.functions.insert(id, function);
        }
        difference
    }
}

#[async_trait]
impl Store for LocalStore {
    fn watch(&self) -> Watch<Change> {
        let state = &mut *self.state.lock();
        state.watchers.add(state.functions.values().cloned().map(Change::Put))
    }

    async fn secret(&self, id: &Id) -> Result<Option<Secret>, StoreError> {
        Ok(self.state.lock().secrets.get(id).cloned())
    }
}
