//! The leader's work on `FunctionRun`s: a Job for each distinct spec, or for each tick, and never two at once.
//!
//! A Job's name follows from its spec and its tick, so two leaders cannot start the same one twice.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use funi_model::{Id, Schedule};
use jiff::{SignedDuration, Timestamp};
use kube::api::DeleteParams;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::Cluster;
use crate::api::{self, ApiError};
use crate::builds::{Builds, job_name};
use crate::kind::Kind;
use crate::manifest::Subject;
use crate::mirror::Update;
use crate::namespace::Version;
use crate::status::{BUILDING, Fault, Stage, Status, Template};
use crate::views::{Job, Resource, hash};

const PAUSE: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(5);
/// Helm and Flux may apply a run just before its template, and give up at the first `Stalled`.
const GRACE: SignedDuration = SignedDuration::from_secs(4);
/// Of a schedule's Jobs, with their logs.
const KEPT_JOBS: usize = 3;

/// A `FunctionRun`, as one pass sees it.
struct Pass<'a> {
    cluster: &'a Cluster,
    id: Id,
    resource: Resource,
    /// Its own, by name.
    jobs: Vec<(String, Job)>,
}

pub(crate) async fn run(cluster: Arc<Cluster>, leading: watch::Receiver<bool>) {
    loop {
        let mut pause = PAUSE;
        for pass in passes(&cluster).into_iter().take_while(|_| *leading.borrow()) {
            let run = pass.id.clone();
            if let Err(error) = Box::pin(pass.reconcile()).await {
                tracing::warn!(function = %run, "cannot reconcile the run, and will keep trying: {error}");
                pause = AFTER_FAILURE;
            }
        }
        sleep(pause).await;
    }
}

fn passes(cluster: &Cluster) -> Vec<Pass<'_>> {
    let mut passes = Vec::new();
    for namespace in cluster.state.lock().namespaces.values().filter(|namespace| namespace.is_listed()) {
        let mut jobs = HashMap::<&str, Vec<_>>::new();
        for (name, job) in namespace.jobs.iter().filter(|(_, job)| job.builds.is_none()) {
            jobs.entry(&job.owner).or_default().push((name.clone(), job.clone()));
        }
        passes.extend(namespace.resources(Kind::Run).map(|(name, resource)| Pass {
            cluster,
            id: namespace.id(name),
            jobs: jobs.remove(resource.uid.as_str()).unwrap_or_default(),
            resource: resource.clone(),
        }));
    }
    passes
}

impl Pass<'_> {
    async fn reconcile(mut self) -> Result<(), ApiError> {
        let (cluster, now, mut status) = (self.cluster, Timestamp::now(), self.resource.status.clone());
        let spec = hash(&json!([self.resource.uid, self.resource.spec]));
        // What has started is not resolved again, so an edit of its template changes nothing.
        let stage = if status.applied.as_ref() == Some(&spec) {
            Stage::Started
        } else {
            let plan =
                cluster.read(&self.id, |namespace| namespace.plan_run(&self.id.name, &cluster.context));
            let Some(plan) = plan else { return Ok(()) };
            if let Some(present) = &plan.present {
                let builds = Builds { cluster, kind: Kind::Run, id: &self.id, uid: &self.resource.uid };
                builds.advance(present, None, &mut status).await?;
            }
            match (plan.fault, plan.present) {
                (Some(fault), _) if fault.reason == BUILDING || now < self.resource.created + GRACE => {
                    Stage::Waiting(fault.message)
                }
                (Some(fault), _) => Stage::Stalled(fault),
                (None, Some(version)) => self.start_if_due(&version, spec, &mut status, now).await?,
                (None, None) => return Ok(()),
            }
        };
        let job = self.jobs.iter().find(|(name, _)| Some(name) == status.job.as_ref()).map(|(_, job)| job);
        let status = status.of_run(self.resource.generation, &stage, job, &api::now());
        if status == self.resource.status {
            return Ok(());
        }
        cluster.write_status(Kind::Run, &self.id, &self.resource.uid, &status).await
    }

    async fn start_if_due(
        &mut self,
        version: &Version,
        spec: String,
        status: &mut Status,
        now: Timestamp,
    ) -> Result<Stage, ApiError> {
        let workload = &version.function.workload;
        let is_busy = self.jobs.iter().any(|(_, job)| job.outcome.is_none());
        let schedule = workload.run.as_ref().and_then(|run| run.schedule.clone());
        status.warnings.clone_from(&version.warnings);
        let mut tick = None;
        if let Some(schedule) = &schedule {
            self.remove_old_jobs().await?;
            let last = status.last_schedule_time.as_ref().and_then(|time| time.parse().ok());
            let after = last.unwrap_or(self.resource.created).max(now - Schedule::CATCH_UP);
            let next =
                |after: &Timestamp| schedule.next(*after, self.resource.created).filter(|at| *at <= now);
            tick = std::iter::successors(next(&after), next).last();
            if tick.is_none() || is_busy {
                return Ok(Stage::Scheduled);
            }
        }

        let name = job_name(&self.id, "", &json!([spec, tick]));
        if !self.jobs.iter().any(|(known, _)| *known == name) {
            if is_busy {
                return Ok(Stage::Waiting("Waiting for the Job of an earlier spec to end".into()));
            }
            match self.create(&name, version).await {
                Err(error) if error.is_rejection() => {
                    return Ok(Stage::Stalled(Fault::new(
                        "Rejected",
                        format!("Kubernetes refused the Job: {error}"),
                    )));
                }
                outcome => outcome?,
            }
        }
        status.job = Some(name);
        status.template = Template::of(workload);
        status.last_schedule_time = tick.map(|tick| tick.to_string());
        status.applied = tick.is_none().then_some(spec);
        Ok(if tick.is_some() { Stage::Scheduled } else { Stage::Started })
    }

    async fn create(&mut self, name: &str, version: &Version) -> Result<(), ApiError> {
        let subject = Subject {
            kind: Kind::Run,
            uid: &self.resource.uid,
            deployed: None,
            workload: &version.function.workload,
            pull_secrets: &version.pull_secrets,
        };
        let jobs = Kind::Job.api(&self.cluster.client, &self.id.namespace);
        let job = api::apply(&jobs, subject.job(name, &self.cluster.context.settings), None).await?;
        self.cluster.observe(&self.id.namespace, Kind::Job, Update::Written(job));
        let job =
            Job { owner: self.resource.uid.clone(), created: Timestamp::now().as_second(), ..Job::default() };
        self.jobs.push((name.to_owned(), job));
        Ok(())
    }

    async fn remove_old_jobs(&mut self) -> Result<(), ApiError> {
        self.jobs.sort_by_key(|(_, job)| std::cmp::Reverse(job.created));
        let jobs = Kind::Job.api(&self.cluster.client, &self.id.namespace);
        for (name, _) in self.jobs.iter().filter(|(_, job)| job.outcome.is_some()).skip(KEPT_JOBS) {
            api::call(jobs.delete(name, &DeleteParams::background())).await?;
        }
        Ok(())
    }
}

#[async_trait::async_trait]
impl funi_backend::Runs for Cluster {
    fn schedules(&self) -> watch::Receiver<std::collections::BTreeMap<Id, funi_backend::RunSchedule>> {
        watch::Sender::default().subscribe()
    }

    async fn start(&self, _: &Id, _: Timestamp) {}

    fn list(&self) -> Vec<funi_backend::Run> {
        Vec::new()
    }

    fn logs(
        &self,
        run: &Id,
        query: funi_backend::LogQuery,
    ) -> futures_util::stream::BoxStream<'static, funi_backend::LogLine> {
        self.context.logs.read(&funi_backend::Subject::Run(run.clone()), query)
    }
}
