//! Brings one function's Deployment, Service and status to what its plan says. It writes only what differs.

use std::time::Duration;

use funi_model::{Id, Scaling};
use serde_json::json;
use tokio::time::Instant;

use crate::Cluster;
use crate::api::{self, ApiError};
use crate::builds::Builds;
use crate::kind::Kind;
use crate::manifest::Subject;
use crate::mirror::{Update, View};
use crate::namespace::{Plan, Version};
use crate::status::{BUILDING, Fault, Health, Progress, Status, Template};
use crate::views::{Child, Resource, hash};

const CHILDREN: [Kind; 2] = [Kind::Deployment, Kind::Service];
/// How long objects that were refused are not sent again. A quota or a policy may change.
const REJECTION_HOLDS: Duration = Duration::from_secs(10);

/// Helm and Flux give up at the first `Stalled` that they see, and may apply a Function just before what it
/// needs. So for this long a fault shows as `Reconciling`.
const GRACE: Duration = Duration::from_secs(3);

/// How often a build's pod is asked why it does not start.
const BUILD_POLL: Duration = Duration::from_secs(5);

/// What one pass over a function leaves for the next.
#[derive(Default)]
pub(super) struct Notes {
    rejection: Option<Rejection>,
    grace_ends: Option<Instant>,
    build_poll: Option<Instant>,
}

impl Notes {
    /// When the next pass is due even if nothing changes. Without that, the notes are empty.
    pub(super) fn due(&self) -> Option<Instant> {
        self.rejection
            .iter()
            .map(|rejection| rejection.until)
            .chain(self.grace_ends)
            .chain(self.build_poll)
            .min()
    }
}

/// The API server's refusal of a function's objects.
struct Rejection {
    /// The hash of what was refused.
    objects: String,
    fault: Fault,
    until: Instant,
}

/// A Function, as one pass sees it.
struct Pass<'a> {
    cluster: &'a Cluster,
    id: &'a Id,
    kind: Kind,
    resource: Resource,
}

/// The object of the function's name, with its resource version, for each of `CHILDREN`.
type Children = [Option<(Child, u64)>; 2];

pub(super) async fn reconcile(cluster: &Cluster, id: &Id, mut notes: Notes) -> Result<Notes, ApiError> {
    let name = &id.name;
    let seen = cluster.read(id, |namespace| {
        let functions = Kind::FUNCTIONS.map(|kind| Some((kind, namespace.resource(kind, name)?.clone())));
        let children = [&namespace.deployments, &namespace.services]
            .map(|mirror| mirror.get(name).cloned().zip(mirror.version(name)));
        Some((namespace.plans.get(name)?.clone(), functions, children))
    });
    let Some((plan, functions, children)) = seen else { return Ok(Notes::default()) };
    for (kind, resource) in functions.into_iter().flatten() {
        let mut pass = Pass { cluster, id, kind, resource };
        if kind == plan.kind {
            notes = pass.serve(&plan, &children, notes).await?;
        } else {
            let message =
                format!("two Functions are named `{name}`, and {}/{name} has the name", plan.kind.plural());
            let status =
                pass.status(&Progress::Stalled(&Fault::new("NameConflict", message)), &Health::default());
            pass.write(status).await?;
        }
    }
    Ok(notes)
}

impl Pass<'_> {
    async fn serve(&mut self, plan: &Plan, children: &Children, notes: Notes) -> Result<Notes, ApiError> {
        if let Some(present) = &plan.present {
            let (mut status, serving) = (self.resource.status.clone(), plan.serving.as_ref());
            let builds =
                Builds { cluster: self.cluster, kind: self.kind, id: self.id, uid: &self.resource.uid };
            builds
                .advance(present, serving.and_then(|serving| serving.inputs.as_deref()), &mut status)
                .await?;
            if status != self.resource.status {
                // That brings a new plan, and with it another pass.
                return self.write(status).await.map(|()| notes);
            }
        }
        let is_building = plan.fault.as_ref().is_some_and(|fault| fault.reason == BUILDING);
        let foreign = self.cluster.read(self.id, |namespace| namespace.foreign_child(&self.id.name));
        let is_leftover =
            |child: &Child| child.is_leaving || child.owner.as_ref() != Some(&self.resource.uid);
        let must_wait = children.iter().flatten().any(|(child, _)| is_leftover(child));

        let version = plan.serving.as_deref().filter(|version| version.is_admitted && !must_wait);
        let outcome = match version {
            Some(version) => {
                Some(self.apply(version, children, notes.rejection, plan.fault.is_none()).await?)
            }
            None => None,
        };
        let refused = outcome.as_ref().and_then(|outcome| Some(&outcome.as_ref().err()?.fault));
        let is_news = plan.fault.as_ref().is_some_and(|fault| !fault.reason.starts_with("Build"))
            && self.resource.status.stall(self.resource.generation).is_none();
        let grace_ends =
            notes.grace_ends.or(Some(Instant::now() + GRACE)).filter(|end| is_news && Instant::now() < *end);
        let progress = match (plan.fault.as_ref().or(foreign.as_ref()).or(refused), version) {
            (Some(fault), _) if grace_ends.is_some() || is_building => Progress::Reconciling(&fault.message),
            (Some(fault), _) => Progress::Stalled(fault),
            (None, Some(version)) => Progress::Ready { warnings: &version.warnings },
            (None, None) => Progress::Reconciling("Waiting for the objects of an earlier Function to go"),
        };
        let mut status = self.status(&progress, &self.health());
        if let (Some(Ok(applied)), Some(version)) = (&outcome, version) {
            status.applied = Some(applied.clone());
            if plan.fault.is_none() {
                status.last_good = Some(version.document.clone());
                status.template = Template::of(&version.function.workload);
            }
        }
        self.write(status).await?;
        let build_poll = is_building.then(|| Instant::now() + BUILD_POLL);
        Ok(Notes { rejection: outcome.and_then(Result::err), grace_ends, build_poll })
    }

    /// Gives the status's new `applied`.
    async fn apply(
        &mut self,
        version: &Version,
        children: &Children,
        rejection: Option<Rejection>,
        is_present_version: bool,
    ) -> Result<Result<String, Rejection>, ApiError> {
        let (cluster, workload) = (self.cluster, &version.function.workload);
        let Resource { uid, deployed, status, .. } = &self.resource;
        let subject = Subject {
            kind: self.kind,
            uid,
            deployed: deployed.as_deref(),
            workload,
            pull_secrets: &version.pull_secrets,
        };
        let mut objects = [subject.deployment(&cluster.context.settings), subject.service()];
        let scaling = &workload.scaling;
        let wanted = hash(&json!([objects, scaling.min, scaling.max, scaling.sleep_after.is_some()]));
        let mut fingerprints = children.each_ref().map(|child| Some(child.as_ref()?.0.fingerprint.clone()));
        let applied = hash(&json!([wanted, fingerprints]));
        if status.applied.as_ref() == Some(&applied) {
            return Ok(Ok(applied));
        }
        if let Some(rejection) =
            rejection.filter(|last| last.objects == wanted && Instant::now() < last.until)
        {
            return Ok(Err(rejection));
        }
        if status.is_ready() && is_present_version {
            let status =
                self.status(&Progress::Reconciling("Applying the Deployment and Service"), &self.health());
            self.write(status).await?;
        }

        // The count is applied as it was seen, so the resource version keeps this from undoing a newer one.
        objects[0]["spec"]["replicas"] =
            replicas(scaling, children[0].as_ref().map(|(child, _)| child.replicas)).into();
        for (index, (kind, object)) in CHILDREN.into_iter().zip(objects).enumerate() {
            let seen = children[index].as_ref().map(|(_, version)| *version);
            match api::apply(&kind.api(&cluster.client, &self.id.namespace), object, seen).await {
                Ok(object) => {
                    fingerprints[index] = Child::of(&object).map(|child| child.fingerprint);
                    cluster.observe(&self.id.namespace, kind, Update::Written(object));
                }
                Err(error) if error.is_rejection() => {
                    let fault =
                        Fault::new("Rejected", format!("Kubernetes refused the {}: {error}", kind.name()));
                    return Ok(Err(Rejection {
                        objects: wanted,
                        fault,
                        until: Instant::now() + REJECTION_HOLDS,
                    }));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Ok(hash(&json!([wanted, fingerprints]))))
    }

    fn health(&self) -> Health {
        let health =
            self.cluster.read(self.id, |namespace| Some(namespace.health(&self.id.name))).unwrap_or_default();
        Health { event_fault: self.cluster.state.lock().event_faults.get(self.id).cloned(), ..health }
    }

    fn status(&self, progress: &Progress<'_>, health: &Health) -> Status {
        self.resource.status.next(self.resource.generation, progress, health, &api::now())
    }

    async fn write(&mut self, status: Status) -> Result<(), ApiError> {
        if status == self.resource.status {
            return Ok(());
        }
        let generation = self.resource.generation;
        if let Some(stall) =
            status.stall(generation).filter(|new| Some(*new) != self.resource.status.stall(generation))
        {
            tracing::warn!(function = %self.id, "stalled: {stall}");
        }
        self.cluster.write_status(self.kind, self.id, &self.resource.uid, &status).await?;
        self.resource.status = status;
        Ok(())
    }
}

/// The count that the autoscaler has set stays, as long as it is within the function's bounds.
fn replicas(scaling: &Scaling, present: Option<u32>) -> u32 {
    match present {
        Some(0) if scaling.sleep_after.is_some() => 0,
        Some(count) => count.clamp(scaling.min, scaling.max),
        None => scaling.min,
    }
}
