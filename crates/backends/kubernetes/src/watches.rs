//! Watches the cluster's namespaces, and the objects in each one that is served.

use std::collections::HashMap;
use std::sync::Arc;

use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::api::{self, ApiError};
use crate::cluster::Cluster;
use crate::kind::Kind;
use crate::labels::{MANAGER, MANAGER_LABEL};
use crate::mirror::{Mirror, Update};
use crate::namespace::{Namespace, WATCHED};
use crate::views::ServedNamespace;

/// Starts the watches, and returns once every function and run is known.
pub(crate) async fn start(cluster: &Arc<Cluster>) {
    let watches = Arc::new(Watches { cluster: Arc::clone(cluster), progress: Mutex::default() });
    tokio::spawn(Arc::clone(&watches).follow_namespaces());
    cluster
        .until(|state| {
            let progress = watches.progress.lock();
            // A namespace that the platform has no rights in must not keep it from serving the others.
            let is_forbidden = |name| {
                progress.failing.get(name).is_some_and(|kinds| kinds.values().any(|code| *code == Some(403)))
            };
            progress.has_namespaces
                && state
                    .namespaces
                    .iter()
                    .all(|(name, namespace)| namespace.is_listed() || is_forbidden(name))
        })
        .await;
}

struct Watches {
    cluster: Arc<Cluster>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// Whether the first list of namespaces has ended.
    has_namespaces: bool,
    /// For each namespace that has failing watches, their kinds and the HTTP statuses of their errors.
    failing: HashMap<String, HashMap<Kind, Option<u16>>>,
}

impl Watches {
    async fn follow_namespaces(self: Arc<Self>) {
        let (cluster, mut namespaces) = (&self.cluster, Mirror::<ServedNamespace>::default());
        // Dropping a namespace's tasks ends its watches.
        let mut tasks = HashMap::<String, JoinSet<()>>::new();
        api::follow(cluster.api(Kind::Namespace, ""), None, |event| {
            let Some(event) = self.record_outcome("", Kind::Namespace, event) else { return };
            let (ends_list, mut state) = (matches!(event, Event::InitDone), cluster.state.lock());
            for (name, _) in namespaces.update(&Update::Watched(event)) {
                match namespaces.get(&name) {
                    Some(_) if cluster.is_reserved(&name) => {
                        tracing::warn!("the namespace {name} is never served");
                    }
                    Some(metadata) => {
                        tasks.entry(name.clone()).or_insert_with(|| {
                            tracing::info!("serving the namespace {name}");
                            WATCHED
                                .into_iter()
                                .map(|kind| Arc::clone(&self).follow(name.clone(), kind))
                                .collect()
                        });
                        let namespace =
                            state.namespaces.entry(name.clone()).or_insert_with(|| Namespace::new(&name));
                        namespace.objects.metadata = metadata.clone();
                        let affected = namespace.everything();
                        state.publish(&name, affected, &cluster.context);
                    }
                    None => {
                        tasks.remove(&name);
                        self.progress.lock().failing.remove(&name);
                        state.forget(&name, &cluster.context);
                    }
                }
            }
            self.progress.lock().has_namespaces |= ends_list;
            cluster.changes.send_replace(());
        })
        .await;
    }

    async fn follow(self: Arc<Self>, namespace: String, kind: Kind) {
        let labels = matches!(kind, Kind::Pod | Kind::Job).then(|| format!("{MANAGER_LABEL}={MANAGER}"));
        api::follow(self.cluster.api(kind, &namespace), labels, |event| {
            if let Some(event) = self.record_outcome(&namespace, kind, event) {
                self.cluster.observe(&namespace, kind, &Update::Watched(event));
            }
        })
        .await;
    }

    /// Records whether a watch works, and returns its event if it does. Only a namespace's first error is logged.
    fn record_outcome(
        &self,
        namespace: &str,
        kind: Kind,
        event: Result<Event<DynamicObject>, &ApiError>,
    ) -> Option<Event<DynamicObject>> {
        let failing = &mut self.progress.lock().failing;
        match &event {
            // This event comes before each attempt to list, and so proves nothing.
            Ok(Event::Init) => {}
            Ok(_) => {
                if failing
                    .get_mut(namespace)
                    .is_some_and(|kinds| kinds.remove(&kind).is_some() && kinds.is_empty())
                {
                    failing.remove(namespace);
                }
            }
            Err(error) => {
                if !failing.contains_key(namespace) {
                    tracing::warn!("cannot watch {}, and will keep trying: {error}", kind.plural());
                }
                failing.entry(namespace.into()).or_default().insert(kind, error.code);
                self.cluster.changes.send_replace(());
            }
        }
        event.ok()
    }
}
