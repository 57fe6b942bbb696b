//! Follows the served namespaces, and tells the gateway and the reconciler what changes in them.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use funi_backend::{Change, Logs, ReplicaSet, Reports, Watchers};
use funi_model::{Id, StarlarkCheck};
use kube::Client;
use kube::api::{DynamicObject, ListParams};
use kube::runtime::watcher::Event;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::api::{self, ApiError};
use crate::kind::Kind;
use crate::manifest::{MANAGER, MANAGER_LABEL};
use crate::mirror::{Mirror, Update};
use crate::namespace::{Namespace, Touched, WATCHED};
use crate::status::Status;
use crate::views::Served;
use crate::{Settings, reconcile, runs};

/// The `Store` and `Replicas` of a Kubernetes cluster. They answer from watches, so calls go on while the API
/// server is away.
pub struct Cluster {
    pub(crate) this: Weak<Self>,
    pub(crate) client: Client,
    /// The platform's own namespace.
    pub(crate) home: String,
    pub(crate) context: Context,
    pub(crate) state: Mutex<State>,
    /// Marked after every change of `state`.
    pub(crate) changes: watch::Sender<()>,
    /// Functions whose objects or status may be out of date.
    pub(crate) dirty: mpsc::UnboundedSender<Id>,
}

pub(crate) struct Context {
    pub settings: Settings,
    pub check_starlark: StarlarkCheck,
    pub reports: Arc<Reports>,
    pub logs: Arc<Logs>,
    pub signals: mpsc::UnboundedSender<Signal>,
}

/// From code that may not wait for the lock on the state.
pub(crate) enum Signal {
    Wake(Id),
    Probed(Id),
}

#[derive(Default)]
pub(crate) struct State {
    served: Mirror<Served>,
    is_listed: bool,
    pub namespaces: HashMap<String, Namespace>,
    watches: HashMap<String, JoinSet<()>>,
    /// The namespaces that have a failing watch, each with its kinds and their HTTP statuses.
    failing: HashMap<String, HashMap<Kind, Option<u16>>>,
    /// The functions that are being woken, and when a call last asked for that.
    pub waking: HashMap<Id, Instant>,
    /// Why a function's events do not flow.
    pub event_faults: BTreeMap<Id, String>,
    pub functions: Watchers<Change>,
    pub replicas: Watchers<(Id, ReplicaSet)>,
}

/// A client for the cluster that this process runs in, or that `KUBECONFIG` names.
pub async fn connect() -> Result<Client, ApiError> {
    let config = kube::Config::infer().await;
    let config = config
        .map_err(|error| ApiError::new(format!("there is no cluster to talk to; set KUBECONFIG: {error}")))?;
    let client = Client::try_from(config)?;
    let namespaces = Kind::Namespace.api(&client, "");
    api::call(namespaces.list(&ListParams::default().limit(1)))
        .await
        .map_err(|error| error.during("list namespaces"))?;
    for kind in [Kind::OpenFaasFunction, Kind::Function, Kind::Binding] {
        let missing = || {
            let (plural, version) = (kind.plural(), kind.api_version());
            ApiError::new(format!(
                "the cluster has no {plural} in {version}; run `funi crds | kubectl apply -f -`"
            ))
        };
        let found = api::call(client.list_api_group_resources(kind.api_version())).await;
        let found = found.map_err(|error| if error.code == Some(404) { missing() } else { error })?;
        found.resources.iter().find(|resource| resource.name == kind.plural()).ok_or_else(missing)?;
    }
    Ok(client)
}

impl Cluster {
    /// Returns once every function is known. Objects and statuses are written while `leading` is true.
    pub async fn start(
        client: Client,
        home: String,
        settings: Settings,
        check_starlark: StarlarkCheck,
        leading: watch::Receiver<bool>,
        reports: Arc<Reports>,
        logs: Arc<Logs>,
    ) -> Arc<Self> {
        let ((signals, signalled), (dirty, work)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let context = Context { settings, check_starlark, reports, logs, signals };
        let (state, changes) = (Mutex::default(), watch::Sender::default());
        let cluster =
            Arc::new_cyclic(|this| Self { this: this.clone(), client, home, context, state, changes, dirty });
        tokio::spawn(Arc::clone(&cluster).follow_namespaces());
        tokio::spawn(Arc::clone(&cluster).follow_signals(signalled));
        tokio::spawn(Arc::clone(&cluster).show_faults(cluster.context.reports.watch()));
        tokio::spawn(runs::run(Arc::clone(&cluster), leading.clone()));
        tokio::spawn(reconcile::run(Arc::clone(&cluster), work, leading));
        // A namespace that the platform has no rights in must not keep it from serving the others.
        let is_settled = |state: &State, name: &str| {
            state.namespaces[name].is_listed()
                || state.failing.get(name).is_some_and(|kinds| kinds.values().any(|code| *code == Some(403)))
        };
        cluster
            .until(|state| state.is_listed && state.namespaces.keys().all(|name| is_settled(state, name)))
            .await;
        cluster
    }

    pub(crate) async fn until(&self, holds: impl Fn(&State) -> bool) {
        let mut changes = self.changes.subscribe();
        while !holds(&self.state.lock()) && changes.changed().await.is_ok() {}
    }

    /// Reads what is known of a function's namespace.
    pub(crate) fn read<T>(&self, id: &Id, read: impl FnOnce(&Namespace) -> Option<T>) -> Option<T> {
        self.state
            .lock()
            .namespaces
            .get(&id.namespace)
            .filter(|namespace| namespace.is_listed())
            .and_then(read)
    }

    /// A function there could mount the platform's or the cluster's own secrets.
    pub(crate) fn is_reserved(&self, namespace: &str) -> bool {
        namespace == self.home || namespace == "kube-system"
    }

    async fn follow_signals(self: Arc<Self>, mut signals: mpsc::UnboundedReceiver<Signal>) {
        while let Some(signal) = signals.recv().await {
            match signal {
                Signal::Wake(id) => self.begin_wake(id),
                Signal::Probed(id) => {
                    let touched = Touched { refresh: vec![id.name], ..Touched::default() };
                    self.publish(&mut self.state.lock(), &id.namespace, touched);
                }
            }
        }
    }

    async fn follow_namespaces(self: Arc<Self>) {
        api::follow(Kind::Namespace.api(&self.client, ""), None, |event| {
            let Some(event) = self.note_failure("", Kind::Namespace, event) else { return };
            let mut state = self.state.lock();
            state.is_listed |= matches!(event, Event::InitDone);
            for (name, _) in state.served.update(Update::Watched(event)) {
                match state.served.get(&name).cloned() {
                    Some(_) if self.is_reserved(&name) => {
                        tracing::warn!("the namespace {name} is never served");
                    }
                    Some(served) => self.serve(&mut state, &name, served),
                    None => state.forget(&name),
                }
            }
            self.changes.send_replace(());
        })
        .await;
    }

    fn serve(self: &Arc<Self>, state: &mut State, name: &str, served: Served) {
        state.watches.entry(name.into()).or_insert_with(|| {
            tracing::info!("serving the namespace {name}");
            WATCHED.into_iter().map(|kind| Arc::clone(self).follow(name.into(), kind)).collect()
        });
        let namespace = state.namespaces.entry(name.into()).or_insert_with(|| Namespace::new(name));
        namespace.served = served;
        let touched = namespace.everything();
        self.publish(state, name, touched);
    }

    async fn follow(self: Arc<Self>, namespace: String, kind: Kind) {
        let labels = matches!(kind, Kind::Pod | Kind::Job).then(|| format!("{MANAGER_LABEL}={MANAGER}"));
        api::follow(kind.api(&self.client, &namespace), labels, |event| {
            if let Some(event) = self.note_failure(&namespace, kind, event) {
                self.observe(&namespace, kind, Update::Watched(event));
            }
        })
        .await;
    }

    /// Logs the first failure of a namespace's watches, and not each that follows.
    fn note_failure(
        &self,
        namespace: &str,
        kind: Kind,
        event: Result<Event<DynamicObject>, &ApiError>,
    ) -> Option<Event<DynamicObject>> {
        let failing = &mut self.state.lock().failing;
        match &event {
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
                self.changes.send_replace(());
            }
        }
        event.ok()
    }

    pub(crate) fn observe(&self, name: &str, kind: Kind, update: Update) {
        let mut state = self.state.lock();
        let Some(namespace) = state.namespaces.get_mut(name) else { return };
        let touched = namespace.observe(kind, update, &self.context);
        self.publish(&mut state, name, touched);
        self.changes.send_replace(());
    }

    /// Fails if another resource has taken the name.
    pub(crate) async fn write_status(
        &self,
        kind: Kind,
        id: &Id,
        uid: &str,
        status: &Status,
    ) -> Result<(), ApiError> {
        let patch = api::json_patch(serde_json::json!([
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "add", "path": "/status", "value": status},
        ]))?;
        let api = kind.api(&self.client, &id.namespace);
        let written = api::call(api.patch_status(&id.name, &api::patch_params(), &patch)).await?;
        self.observe(&id.namespace, kind, Update::Written(written));
        Ok(())
    }

    fn publish(&self, state: &mut State, name: &str, touched: Touched) {
        let Some(namespace) = state.namespaces.get_mut(name).filter(|namespace| namespace.is_listed()) else {
            return;
        };
        for name in &touched.replan {
            let plan = namespace.plan(name, &self.context);
            let new = plan.as_ref().and_then(|plan| plan.serving.clone());
            let old = match plan {
                Some(plan) => namespace.plans.insert(name.clone(), plan),
                None => namespace.plans.remove(name),
            };
            match (old.and_then(|plan| plan.serving), new) {
                (Some(old), Some(new)) if old.function == new.function => {}
                (_, Some(new)) => state.functions.send(&Change::Put(Arc::clone(&new.function))),
                (Some(_), None) => state.functions.send(&Change::Deleted(namespace.id(name))),
                (None, None) => {}
            }
        }
        for name in touched
            .replan
            .into_iter()
            .chain(touched.refresh)
            .filter(|name| namespace.plans.contains_key(name))
        {
            state.replicas.send(&(namespace.id(&name), namespace.replica_set(&name)));
            // The reconciler lives as long as the process.
            let _ = self.dirty.send(namespace.id(&name));
        }
    }
}

impl State {
    pub(crate) fn ids(&self) -> impl Iterator<Item = (&Namespace, Id)> {
        self.namespaces
            .values()
            .flat_map(|namespace| namespace.plans.keys().map(move |name| (namespace, namespace.id(name))))
    }

    fn forget(&mut self, name: &str) {
        self.watches.remove(name);
        self.failing.remove(name);
        let Some(namespace) = self.namespaces.remove(name) else { return };
        tracing::info!("no longer serving the namespace {name}");
        for name in namespace.plans.keys() {
            self.functions.send(&Change::Deleted(namespace.id(name)));
        }
    }
}
