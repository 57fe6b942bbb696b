//! What the package's files declare, laid over what was deployed through the API.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use funi_backend::{Change, Function, Namespace, Origin, Watch, Watchers};
use funi_model::{DEFAULT_NAMESPACE, Declared, Id, Secret};
use jiff::Timestamp;

#[derive(Default)]
pub(super) struct Layer {
    pub(super) functions: BTreeMap<Id, Arc<Function>>,
    pub(super) secrets: BTreeMap<Id, Secret>,
}

#[derive(Default)]
pub(super) struct Layers {
    pub(super) files: Layer,
    pub(super) api: Layer,
    /// Those made through the API.
    pub(super) namespaces: BTreeMap<String, Namespace>,
    watchers: Watchers<Change>,
}

/// What a package's files changed.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Difference {
    pub added: Vec<Id>,
    pub changed: Vec<Id>,
    pub removed: Vec<Id>,
}

impl Layers {
    pub(super) fn set_files(&mut self, functions: Vec<Declared>, secrets: Vec<Secret>) -> Difference {
        self.files.secrets = secrets.into_iter().map(|secret| (secret.id.clone(), secret)).collect();
        let mut before = std::mem::take(&mut self.files.functions);
        let mut difference = Difference::default();
        for Declared { workload, file, .. } in functions {
            let id = workload.id.clone();
            let known = before.remove(&id);
            match &known {
                None => difference.added.push(id.clone()),
                Some(known) if known.workload != workload => difference.changed.push(id.clone()),
                Some(_) => {}
            }
            if known.is_none() && self.api.functions.contains_key(&id) {
                tracing::warn!(function = %id, "{file} declares it, and hides the one that was deployed through the API");
            }
            let created = known.map_or_else(Timestamp::now, |known| known.created);
            self.files.functions.insert(
                id,
                Arc::new(Function { workload, origin: Origin::File(file), created, generation: 0 }),
            );
        }
        difference.removed = before.into_keys().collect();
        // All of them, since a program or a secret may have changed where no declaration has.
        let affected = self
            .all_functions()
            .map(|function| function.workload.id.clone())
            .chain(difference.removed.clone());
        for id in affected.collect::<BTreeSet<_>>() {
            self.announce(&id);
        }
        difference
    }

    pub(super) fn announce(&mut self, id: &Id) {
        let function = self.files.functions.get(id).or(self.api.functions.get(id));
        self.watchers.send(&function.cloned().map_or_else(|| Change::Deleted(id.clone()), Change::Put));
    }

    pub(super) fn announce_users_of(&mut self, secret: &Id) {
        let workloads = self.all_functions().map(|function| &function.workload);
        let users = workloads.filter(|user| {
            user.id.namespace == secret.namespace
                && user.secret_names().chain(user.build_secret_names()).any(|name| name == secret.name)
        });
        for id in users.map(|user| user.id.clone()).collect::<Vec<_>>() {
            self.announce(&id);
        }
    }

    pub(super) fn watch(&mut self) -> Watch<Change> {
        let present: Vec<_> = self.all_functions().cloned().map(Change::Put).collect();
        self.watchers.add(present)
    }

    fn all_functions(&self) -> impl Iterator<Item = &Arc<Function>> {
        let shown = self.api.functions.iter().filter(|(id, _)| !self.files.functions.contains_key(id));
        self.files.functions.values().chain(shown.map(|(_, function)| function))
    }

    /// A namespace that something is in exists, whether or not it was made.
    pub(super) fn all_namespaces(&self) -> BTreeMap<String, Namespace> {
        let ids = [&self.files, &self.api]
            .into_iter()
            .flat_map(|layer| layer.functions.keys().chain(layer.secrets.keys()));
        let used: BTreeSet<&str> = ids.map(|id| id.namespace.as_str()).chain([DEFAULT_NAMESPACE]).collect();
        let bare =
            |name: &str| (name.to_owned(), Namespace { name: name.to_owned(), ..Namespace::default() });
        used.into_iter().map(bare).chain(self.namespaces.clone()).collect()
    }
}
