//! All that is known of one namespace. No reference leaves it, so each is a world of its own.

mod plan;
mod pods;

use std::collections::{BTreeSet, HashMap};

use funi_backend::{Impact, Problem, ReplicaSet};
use funi_model::Id;

pub(crate) use self::plan::{Plan, Version};
use self::pods::Pods;
use crate::cluster::Context;
use crate::kind::Kind;
use crate::mirror::{Mirror, Update};
use crate::status::Health;
use crate::views::{Account, Child, Job, Resource, SecretUse, Served};

pub(crate) const WATCHED: [Kind; 13] = [
    Kind::OpenFaasFunction,
    Kind::Function,
    Kind::Template,
    Kind::Run,
    Kind::Job,
    Kind::Binding,
    Kind::PubSub,
    Kind::Trigger,
    Kind::Deployment,
    Kind::Service,
    Kind::Pod,
    Kind::Secret,
    Kind::ServiceAccount,
];

#[derive(Default)]
pub(crate) struct Namespace {
    pub name: String,
    pub served: Served,
    /// Nothing is decided until every kind has been listed, lest a secret seem to be missing.
    unlisted: BTreeSet<Kind>,
    resources: HashMap<Kind, Mirror<Resource>>,
    pub deployments: Mirror<Child>,
    pub services: Mirror<Child>,
    pub jobs: Mirror<Job>,
    pub secrets: Mirror<SecretUse>,
    accounts: Mirror<Account>,
    pub pods: Pods,
    pub plans: HashMap<String, Plan>,
}

/// The functions that a change concerns.
#[derive(Default)]
pub(crate) struct Touched {
    /// What they should be may have changed.
    pub replan: Vec<String>,
    /// Only how they are doing.
    pub refresh: Vec<String>,
}

impl Namespace {
    pub(crate) fn new(name: &str) -> Self {
        Self { name: name.into(), unlisted: WATCHED.into(), ..Self::default() }
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.unlisted.is_empty()
    }

    pub(crate) fn id(&self, name: &str) -> Id {
        Id::new(name, &self.name)
    }

    pub(crate) fn resource(&self, kind: Kind, name: &str) -> Option<&Resource> {
        self.resources.get(&kind)?.get(name)
    }

    pub(crate) fn resources(&self, kind: Kind) -> impl Iterator<Item = (&String, &Resource)> {
        self.resources.get(&kind).into_iter().flat_map(Mirror::iter)
    }

    pub(crate) fn everything(&self) -> Touched {
        let names =
            Kind::FUNCTIONS.into_iter().flat_map(|kind| self.resources(kind)).map(|(name, _)| name.clone());
        Touched { replan: names.collect(), refresh: Vec::new() }
    }

    pub(crate) fn observe(&mut self, kind: Kind, update: Update, context: &Context) -> Touched {
        let completes = matches!(update, Update::Watched(kube::runtime::watcher::Event::InitDone))
            && self.unlisted.remove(&kind);
        let touched = self.update(kind, update, context);
        if completes { self.everything() } else { touched }
    }

    fn update(&mut self, kind: Kind, update: Update, context: &Context) -> Touched {
        let mut touched = Touched::default();
        let mut needed = Vec::new();
        match kind {
            Kind::Pod => touched.refresh = self.pods.update(update, &self.name, context),
            Kind::Job => {
                for (name, old) in self.jobs.update(update) {
                    touched
                        .refresh
                        .extend(old.as_ref().or(self.jobs.get(&name)).and_then(|job| job.builds.clone()));
                }
            }
            Kind::Secret => needed.extend(self.secrets.update(update).into_iter().map(|(name, _)| name)),
            Kind::ServiceAccount => {
                needed.extend(self.accounts.update(update).into_iter().map(|(name, _)| name));
            }
            Kind::Deployment | Kind::Service => {
                let mirror = if kind == Kind::Service { &mut self.services } else { &mut self.deployments };
                for (name, _) in mirror.update(update) {
                    // Who owns the Deployment settles which of two Functions has the name.
                    let is_contested =
                        Kind::FUNCTIONS.iter().all(|kind| self.resource(*kind, &name).is_some());
                    if is_contested { &mut touched.replan } else { &mut touched.refresh }.push(name);
                }
            }
            Kind::OpenFaasFunction | Kind::Function => {
                for (name, old) in self.resources.entry(kind).or_default().update(update) {
                    let same = old.zip(self.resource(kind, &name)).is_some_and(|(old, new)| {
                        // While a function is stalled, its status says what serves.
                        let is_stalled = self.plans.get(&name).is_none_or(|plan| plan.fault.is_some());
                        (&old.uid, old.generation, &old.deployed) == (&new.uid, new.generation, &new.deployed)
                            && (&old.rebuild, &old.status.build) == (&new.rebuild, &new.status.build)
                            && old.status.last_good_build == new.status.last_good_build
                            && (!is_stalled || old.status.last_good == new.status.last_good)
                    });
                    if same { &mut touched.refresh } else { &mut touched.replan }.push(name);
                }
            }
            _ => needed.extend(
                self.resources.entry(kind).or_default().update(update).into_iter().map(|(name, _)| name),
            ),
        }
        for changed in needed {
            let dependants = self.plans.iter().filter(|(_, plan)| plan.needs.includes(kind, &changed));
            touched.replan.extend(dependants.map(|(name, _)| name.clone()));
        }
        touched
    }

    /// The function's Deployment, unless it is someone else's.
    pub(crate) fn deployment(&self, name: &str) -> Option<&Child> {
        let resource = self.resource(self.plans.get(name)?.kind, name)?;
        self.deployments.get(name).filter(|deployment| deployment.owner.as_ref() == Some(&resource.uid))
    }

    pub(crate) fn health(&self, name: &str) -> Health {
        let Some(deployment) = self.deployment(name) else { return Health::default() };
        let pods = || self.pods.of(name).map(|(_, pod)| pod);
        Health {
            replicas: Some(deployment.replicas),
            available: pods().filter(|pod| pod.is_ready).count(),
            trouble: pods().find_map(|pod| pod.trouble.clone()),
            event_fault: None,
        }
    }

    pub(crate) fn replica_set(&self, name: &str) -> ReplicaSet {
        let health = self.health(name);
        let plan = self.plans.get(name);
        let cannot_apply =
            plan.filter(|plan| plan.serving.as_ref().is_none_or(|version| !version.is_admitted));
        let fault = cannot_apply.and_then(|plan| Some(plan.fault.as_ref()?.message.as_str()));
        // Only the leader knows that the API server has refused a Deployment, and says so in the status.
        let status = plan
            .filter(|plan| plan.fault.is_none() && health.replicas.is_none())
            .and_then(|plan| self.resource(plan.kind, name));
        let stalled = fault.or(status.and_then(|resource| resource.status.stall(resource.generation)));
        let desired = health.replicas.unwrap_or(0);
        ReplicaSet {
            desired,
            // The pods of a function that was put to sleep are about to go.
            endpoints: if desired == 0 { Vec::new() } else { self.pods.endpoints(name) },
            problem: (stalled.or(health.trouble.as_deref().filter(|_| desired > 0)))
                .map(|cause| Problem::new(Impact::Refusing, cause)),
        }
    }
}
