//! Keeps one function at its number of replicas, and rolls out its revisions without a gap.

mod version;

use std::sync::Arc;
use std::time::Duration;

use funi_backend::{Endpoint, Function, ReplicaId, ReplicaSet};
use funi_model::Code;
use funi_proxy::Handler;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use self::version::Version;
use crate::logs::Log;
use crate::replica::{Replica, Report};
use crate::replicas::Shared;
use crate::revision::{Revision, secret_files};

pub(crate) enum Message {
    Put(Arc<Function>),
    Wake,
    Scale { count: u32, remove_first: Vec<ReplicaId> },
    Report(ReplicaId, Report),
    Stop,
}

struct Member {
    id: ReplicaId,
    revision: Arc<Revision>,
    /// With the time when it began to take calls.
    handler: Option<(Arc<dyn Handler>, Instant)>,
    ready: bool,
    process: Option<i32>,
    dismiss: oneshot::Sender<Duration>,
}

pub(crate) struct Supervisor {
    shared: Arc<Shared>,
    inbox: UnboundedSender<Message>,
    log: Arc<Log>,
    function: Arc<Function>,
    /// The version to run, or why there is none.
    wanted: Result<Version, Arc<str>>,
    /// The version before it, which serves until the wanted one has started once.
    fallback: Option<Version>,
    desired: u32,
    /// In the order in which they would be removed.
    members: Vec<Member>,
    launched: u64,
    /// The settings that the log has called unsupported.
    ignored: Vec<&'static str>,
}

impl Supervisor {
    pub(crate) fn new(
        shared: Arc<Shared>,
        inbox: UnboundedSender<Message>,
        log: Arc<Log>,
        function: Arc<Function>,
    ) -> Self {
        let desired = function.workload.scaling.min;
        Self {
            shared,
            inbox,
            log,
            function,
            wanted: Err("".into()),
            fallback: None,
            desired,
            members: Vec::new(),
            launched: 0,
            ignored: Vec::new(),
        }
    }

    pub(crate) async fn run(mut self: Box<Self>, mut inbox: UnboundedReceiver<Message>) {
        self.put(Arc::clone(&self.function)).await;
        loop {
            let next_try = self.reconcile();
            self.publish();
            let message = match next_try {
                None => inbox.recv().await,
                Some(at) => match timeout_at(at, inbox.recv()).await {
                    Ok(message) => message,
                    Err(_) => continue,
                },
            };
            match message {
                Some(Message::Put(function)) => self.put(function).await,
                Some(Message::Wake) if self.desired > 0 => {}
                Some(Message::Wake) => self.desired = self.function.workload.scaling.min.max(1),
                Some(Message::Scale { count, remove_first }) => self.scale(count, &remove_first),
                Some(Message::Report(replica, report)) => self.note(&replica, report),
                Some(Message::Stop) | None => return self.dismiss(usize::MAX, |_| true),
            }
        }
    }

    async fn put(&mut self, function: Arc<Function>) {
        let (before, scaling) = (&self.function.workload.scaling, &function.workload.scaling);
        if self.desired > 0 || (before.min, before.sleep_after) != (scaling.min, scaling.sleep_after) {
            self.desired = self.desired.clamp(scaling.min, scaling.max.max(scaling.min));
        }
        self.function = Arc::clone(&function);
        let revision = Revision::read(function, self.shared.store.as_ref())
            .await
            .inspect(|revision| self.prepare_for(revision.code()));
        match (&mut self.wanted, &revision) {
            // The edit may have mended whatever kept it from starting.
            (Ok(wanted), Ok(revision)) if wanted.revision.runs_like(revision) => wanted.forgive(),
            (Err(known), Err(cause)) if **known == **cause => {}
            (wanted, new) => {
                if let (Ok(Version { revision: old, .. }), Ok(new)) = (wanted, new)
                    && old.workload() == new.workload()
                    && old.handler_files != new.handler_files
                {
                    tracing::info!(function = %new.workload().id, "its code has changed");
                }
                self.replace(revision);
                self.make_ahead();
            }
        }
        self.forget_fallback_without_its_secrets().await;
    }

    fn prepare_for(&mut self, code: &Code) {
        if matches!(code, Code::Starlark(_)) {
            self.shared.machine.starlark.keep_spare();
        }
        let ignored = crate::code::unsupported_settings(&self.function.workload);
        if !ignored.is_empty() && ignored != self.ignored {
            tracing::warn!(function = %self.function.workload.id, "not supported on this machine for its kind of code: {}", ignored.join(", "));
        }
        self.ignored = ignored;
    }

    /// Installs and builds now, so that no call to a sleeping function waits for that, and a fault shows at once.
    fn make_ahead(&mut self) {
        let Ok(wanted) = &mut self.wanted else { return };
        let (revision, machine) = (Arc::clone(&wanted.revision), Arc::clone(&self.shared.machine));
        if self.desired == 0 && revision.is_unmade() {
            let log = self.log.sink(ReplicaId("build".into()), &revision);
            wanted.making = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                if let Err(cause) = revision.made(&machine, &log).await {
                    tracing::error!(function = %revision.workload().id, "cannot start: {cause}");
                }
            })));
        }
    }

    fn replace(&mut self, revision: Result<Revision, String>) {
        let restored =
            |fallback: &mut Version| revision.as_ref().is_ok_and(|new| fallback.revision.runs_like(new));
        let wanted = match self.fallback.take_if(restored) {
            Some(fallback) => Ok(fallback),
            None => revision.map(Version::new).map_err(Arc::from),
        };
        if let Ok(before) = std::mem::replace(&mut self.wanted, wanted)
            && before.is_better_fallback_than(self.fallback.as_ref())
            && !self.wanted.as_ref().is_ok_and(Version::has_started)
        {
            self.fallback = Some(before);
        }
        if let Err(cause) = &self.wanted {
            tracing::warn!(function = %self.function.workload.id, "cannot start: {cause}");
        }
    }

    /// A secret that was deleted must not live on in an old version.
    async fn forget_fallback_without_its_secrets(&mut self) {
        if let Some(fallback) = &self.fallback
            && secret_files(fallback.revision.workload(), self.shared.store.as_ref()).await.is_err()
        {
            self.fallback = None;
        }
    }

    fn scale(&mut self, count: u32, remove_first: &[ReplicaId]) {
        self.desired = count;
        self.members.sort_by_key(|member| remove_first.iter().position(|id| *id == member.id));
        if count == 0 {
            self.wanted.iter_mut().chain(&mut self.fallback).for_each(Version::forgive);
        }
    }

    fn note(&mut self, replica: &ReplicaId, report: Report) {
        let Some(index) = self.members.iter().position(|member| member.id == *replica) else { return };
        let member = &mut self.members[index];
        let is_wanted = self.wanted.as_ref().is_ok_and(|wanted| wanted.owns(&member.revision));
        let has_fallback = is_wanted && self.fallback.is_some();
        let version =
            self.wanted.iter_mut().chain(&mut self.fallback).find(|version| version.owns(&member.revision));
        match report {
            Report::Started(handler, process) => {
                member.process = process;
                (member.handler, member.ready) = (Some((handler, Instant::now())), true);
                version.into_iter().for_each(Version::started);
                if is_wanted {
                    self.fallback = None;
                }
            }
            Report::Ready(ready) => member.ready = ready,
            Report::Ended(cause) => {
                let lifetime = self.members.remove(index).handler.map(|(_, since)| since.elapsed());
                let is_news = version.is_some_and(|version| version.ended(&cause, lifetime, has_fallback));
                let function = &self.function.workload.id;
                match lifetime {
                    Some(_) => tracing::warn!(%function, "replacing replica {replica}: {cause}"),
                    None if is_news && has_fallback => {
                        tracing::error!(%function, "the new version did not start, and the last good one keeps serving: {cause}");
                    }
                    None if is_news => tracing::error!(%function, "did not start: {cause}"),
                    None => {}
                }
            }
        }
    }

    /// Starts and dismisses replicas, and returns when to look again.
    fn reconcile(&mut self) -> Option<Instant> {
        let desired = self.desired as usize;
        let wanted = self.wanted.as_ref().ok().map(|wanted| Arc::clone(&wanted.revision));
        let is_wanted =
            |member: &Member| wanted.as_ref().is_some_and(|wanted| Arc::ptr_eq(wanted, &member.revision));
        let troubled = !self.wanted.as_ref().is_ok_and(|wanted| !wanted.is_failing());

        // A version that fails to start is tried with one replica at a time.
        let serving = self.count(|member| is_wanted(member) && member.handler.is_some());
        let goal = if troubled { desired.min(serving + 1) } else { desired };
        let mut next_try = self.fill(|supervisor| supervisor.wanted.as_ref().ok(), goal);
        self.dismiss(self.count(is_wanted).saturating_sub(desired), is_wanted);

        // Old replicas make up for the new ones that are not there yet.
        let has_version = wanted.is_some() || self.fallback.is_some();
        let missing = if has_version { desired.saturating_sub(serving) } else { 0 };
        self.dismiss(self.count(|member| !is_wanted(member)).saturating_sub(missing), |member| {
            !is_wanted(member)
        });
        // A build takes longer than a call should wait.
        let is_building = |wanted: &Arc<Revision>| wanted.code().is_image() && wanted.is_unmade();
        if troubled || wanted.as_ref().is_some_and(is_building) {
            next_try = next_try
                .into_iter()
                .chain(self.fill(|supervisor| supervisor.fallback.as_ref(), missing))
                .min();
        }
        next_try
    }

    /// Brings a version up to `goal` replicas, or returns when its back-off ends.
    fn fill(&mut self, version: fn(&Self) -> Option<&Version>, goal: usize) -> Option<Instant> {
        let version = version(self)?;
        let lacking = goal.saturating_sub(self.count(|member| version.owns(&member.revision)));
        if let Some(at) = version.not_before().filter(|_| lacking > 0) {
            return Some(at);
        }
        let revision = Arc::clone(&version.revision);
        (0..lacking).for_each(|_| self.launch(Arc::clone(&revision)));
        None
    }

    fn launch(&mut self, revision: Arc<Revision>) {
        self.launched += 1;
        let id = ReplicaId(format!("{}-{}", self.function.workload.id.name, self.launched).into());
        let (dismiss, dismissed) = oneshot::channel();
        let replica = Replica {
            id: id.clone(),
            log: self.log.sink(id.clone(), &revision),
            revision: Arc::clone(&revision),
            shared: Arc::clone(&self.shared),
            supervisor: self.inbox.clone(),
        };
        self.shared.tasks.spawn(replica.run(dismissed));
        self.members.push(Member { id, revision, handler: None, ready: false, process: None, dismiss });
    }

    fn count(&self, matches: impl Fn(&Member) -> bool) -> usize {
        self.members.iter().filter(|member| matches(member)).count()
    }

    /// Dismisses `count` of the members that match, beginning with those that take no calls.
    fn dismiss(&mut self, count: usize, matches: impl Fn(&Member) -> bool) {
        if count == 0 {
            return;
        }
        self.members.sort_by_key(|member| member.ready);
        for member in self.members.extract_if(.., |member| matches(member)).take(count) {
            // Calls that are open may have begun under either setting.
            let drain = self.function.workload.timeouts.drain.max(member.revision.workload().timeouts.drain);
            let _ = member.dismiss.send(drain);
        }
    }

    fn publish(&self) {
        let endpoint = |member: &Member| {
            let (handler, _) = member.handler.as_ref().filter(|_| member.ready)?;
            Some(Endpoint { id: member.id.clone(), handler: Arc::clone(handler) })
        };
        let stalled = match (&self.wanted, &self.fallback) {
            (_, Some(fallback)) if fallback.stall().is_none() => None,
            (Ok(wanted), None) => wanted.stall(),
            (Ok(wanted), Some(_)) => wanted.last_failure(),
            (Err(cause), _) => Some(Arc::clone(cause)),
        };
        let endpoints = self.members.iter().filter_map(endpoint).collect();
        self.shared.publish(
            &self.function.workload.id,
            &self.inbox,
            ReplicaSet {
                desired: self.desired,
                endpoints,
                problem: stalled
                    .map(|cause| funi_backend::Problem::new(funi_backend::Impact::Refusing, cause)),
            },
            self.members.iter().filter_map(|member| member.process).collect(),
        );
    }
}
