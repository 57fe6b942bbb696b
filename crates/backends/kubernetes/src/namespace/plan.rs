//! Decides what should serve under a function's name. Every replica of the platform comes to the same answer.

use std::sync::Arc;

use funi_backend::{Function, Origin};
use funi_model::{Code, REBUILD_ANNOTATION, Workload};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Namespace;
use crate::cluster::Context;
use crate::kind::Kind;
use crate::manifest::{self, Subject, pod};
use crate::resolve::resolve;
use crate::status::{BUILDING, Fault};
use crate::views::{ACCOUNTS_ANNOTATION, Resource, SecretUse};
use crate::{admission, builds};

/// Linux passes no longer variable to a program.
const LONGEST_VARIABLE: usize = 120 << 10;

#[derive(Clone)]
pub(crate) struct Plan {
    /// Of the Function that has the name.
    pub kind: Kind,
    /// The present version; while that has a fault, the last good one.
    pub serving: Option<Arc<Version>>,
    /// The present version, if it resolves.
    pub present: Option<Arc<Version>>,
    pub fault: Option<Fault>,
    pub needs: Needs,
}

pub(crate) struct Version {
    pub function: Arc<Function>,
    /// The resolved resource as JSON, which resolves to the same workload without any other.
    pub document: String,
    pub warnings: Vec<String>,
    pub pull_secrets: Vec<String>,
    /// Whether it may be applied, and has all that it needs.
    pub is_admitted: bool,
    /// The hash of what its image is built from, if it is built.
    pub inputs: Option<String>,
    /// Whether that image is all that it lacks.
    pub awaits_build: bool,
}

/// The objects whose changes call for a new plan.
#[derive(Clone, Default)]
pub(crate) struct Needs {
    named: Vec<(Kind, String)>,
    /// A parameter may name a component, so a function that uses one depends on all.
    components: bool,
}

impl Needs {
    pub(super) fn includes(&self, kind: Kind, name: &str) -> bool {
        (self.components && Kind::COMPONENTS.contains(&kind))
            || self.named.iter().any(|need| need.0 == kind && need.1 == name)
    }
}

struct Planner<'a> {
    namespace: &'a Namespace,
    context: &'a Context,
    kind: Kind,
    name: &'a str,
    resource: &'a Resource,
    needs: Needs,
}

impl Namespace {
    /// `None` if no Function has the name.
    pub(crate) fn plan(&self, name: &str, context: &Context) -> Option<Plan> {
        let owner = self.deployments.get(name).and_then(|deployment| deployment.owner.as_ref());
        let (kind, resource) = (Kind::FUNCTIONS.into_iter())
            .filter_map(|kind| Some((kind, self.resource(kind, name)?)))
            .min_by_key(|(_, resource)| (Some(&resource.uid) != owner, resource.created))?;
        Some(Planner { namespace: self, context, kind, name, resource, needs: Needs::default() }.plan())
    }

    /// `None` if no run has the name.
    pub(crate) fn plan_run(&self, name: &str, context: &Context) -> Option<Plan> {
        let (kind, resource) = (Kind::Run, self.resource(Kind::Run, name)?);
        Some(Planner { namespace: self, context, kind, name, resource, needs: Needs::default() }.plan())
    }

    /// The resource as JSON.
    pub(crate) fn document(&self, kind: Kind, name: &str, resource: &Resource) -> String {
        let mut metadata = json!({"name": name, "namespace": self.name});
        // Deploying again means the newest code, for a repository as for a tag.
        let reasons: Vec<_> = resource.rebuild.iter().chain(&resource.deployed).map(String::as_str).collect();
        if kind != Kind::OpenFaasFunction && !reasons.is_empty() {
            metadata["annotations"] = json!({REBUILD_ANNOTATION: reasons.join(" ")});
        }
        let (version, kind, spec) = (kind.api_version(), kind.name(), &resource.spec);
        format!(r#"{{"apiVersion":"{version}","kind":"{kind}","metadata":{metadata},"spec":{spec}}}"#)
    }

    /// What a Function would stall on, if it were made.
    pub(crate) fn foresee(&self, kind: Kind, name: &str, spec: &Value, context: &Context) -> Option<Fault> {
        let resource = &Resource { spec: spec.to_string(), ..Resource::default() };
        let fault =
            Planner { namespace: self, context, kind, name, resource, needs: Needs::default() }.plan().fault;
        fault.filter(|fault| fault.reason != BUILDING).or_else(|| self.foreign_child(name))
    }

    pub(crate) fn foreign_child(&self, name: &str) -> Option<Fault> {
        let children = [(Kind::Deployment, &self.deployments), (Kind::Service, &self.services)];
        let (kind, _) = children
            .iter()
            .find(|(_, mirror)| mirror.get(name).is_some_and(|child| child.owner.is_none()))?;
        Some(Fault::new(
            "NotOwned",
            format!("a {} named `{name}` exists, and is not this Function's", kind.name()),
        ))
    }
}

impl Planner<'_> {
    fn plan(mut self) -> Plan {
        let documents = self.documents();
        let (present, fault) = self.version(&documents);
        let present = present.map(Arc::new);
        let last_good = self.resource.status.last_good.as_ref().filter(|_| fault.is_some());
        let last_good = last_good.and_then(|document| self.version(std::slice::from_ref(document)).0);
        let serving = last_good.map(Arc::new).or_else(|| present.clone());
        Plan { kind: self.kind, serving, present, fault, needs: self.needs }
    }

    /// The Function, and what it may refer to.
    fn documents(&mut self) -> Vec<String> {
        let namespace = self.namespace;
        let document = |kind, name: &str, resource| namespace.document(kind, name, resource);
        let mut documents = vec![document(self.kind, self.name, self.resource)];
        if self.kind == Kind::OpenFaasFunction {
            return documents;
        }
        let spec: Value = serde_json::from_str(&self.resource.spec).unwrap_or_default();
        if let Some(name) = funi_model::template_named_in(&spec) {
            self.needs.named.push((Kind::Template, name.into()));
            documents.extend(
                namespace.resource(Kind::Template, name).map(|found| document(Kind::Template, name, found)),
            );
        }
        let keys = ["\"bindingRef\"", "\"pubsubRef\"", "\"triggerRef\"", "\"component\""];
        self.needs.components = documents.iter().any(|text| keys.iter().any(|key| text.contains(key)));
        for kind in Kind::COMPONENTS.into_iter().filter(|_| self.needs.components) {
            let mut components: Vec<_> = namespace.resources(kind).collect();
            components.sort_by_key(|(name, _)| *name);
            documents.extend(components.into_iter().map(|(name, component)| document(kind, name, component)));
        }
        documents
    }

    fn version(&mut self, documents: &[String]) -> (Option<Version>, Option<Fault>) {
        let id = self.namespace.id(self.name);
        let resolved = match resolve(&id, documents, self.context.check_starlark) {
            Ok(resolved) => resolved,
            Err(message) => return (None, Some(Fault::new("NotResolved", message))),
        };
        let mut workload = resolved.workload;
        let is_login = |name: &&String| self.namespace.secrets.get(name) == Some(&SecretUse::RegistryLogin);
        let pull_secrets: Vec<_> = workload.secrets.iter().filter(is_login).cloned().collect();
        let mut fault = self.admit(&workload, &pull_secrets).err();
        let (inputs, mut awaits_build) = (builds::inputs(&workload), false);
        if let Some(inputs) = &inputs {
            if let Some(built) = self.resource.status.built(inputs) {
                workload.image.clone_from(&built.image);
                workload.code = Code::Image(built.image.clone().unwrap_or_default());
            } else if fault.is_none() {
                (fault, awaits_build) = (Some(self.resource.status.build_fault(inputs)), true);
            }
        }
        // What may not run must take no messages from a consumer group.
        if let Some(events) = workload.events.as_mut().filter(|_| fault.is_some()) {
            (events.inputs, events.scalers, events.schedules) = Default::default();
        }
        let warnings = resolved.warnings.into_iter().chain(manifest::warnings(&workload)).collect();
        let origin = match self.kind {
            Kind::Function if self.resource.deployed.is_none() => {
                Origin::Resource(format!("{}/{}", self.kind.plural(), self.name))
            }
            _ => Origin::Api,
        };
        let deployed = self
            .resource
            .deployed
            .as_ref()
            .and_then(|time| time.parse::<Timestamp>().ok())
            .unwrap_or_default();
        let generation = self.resource.generation.saturating_add(deployed.as_millisecond()).unsigned_abs();
        let function = Arc::new(Function { workload, origin, created: self.resource.created, generation });
        let is_admitted = fault.is_none();
        let document = resolved.document;
        (
            Some(Version { function, document, warnings, pull_secrets, is_admitted, inputs, awaits_build }),
            fault,
        )
    }

    fn admit(&mut self, workload: &Workload, pull_secrets: &[String]) -> Result<(), Fault> {
        let (namespace, settings) = (self.namespace, &self.context.settings);
        let pod = Subject { kind: self.kind, uid: "", deployed: None, workload, pull_secrets }.pod(settings);
        let mut secrets = admission::secrets(&pod["spec"]);
        secrets.extend(workload.secret_names().map(|name| (name, false)));
        secrets.extend(
            workload.build_secret_names().filter(|_| workload.build.is_some()).map(|name| (name, false)),
        );
        let accounts: Vec<_> = admission::service_accounts(&pod["spec"]).collect();
        self.needs.named.extend(secrets.iter().map(|(name, _)| (Kind::Secret, (*name).to_owned())));
        self.needs.named.extend(accounts.iter().map(|name| (Kind::ServiceAccount, (*name).to_owned())));

        let mut refusals = admission::refusals(&pod, settings.allow);
        if matches!(workload.code, Code::Starlark(_)) && settings.starlark_image.is_none() {
            refusals.push("a Starlark function needs the operator's setting `starlarkImage`".into());
        }
        if workload.needs_sidecar() && settings.outputs_host.is_none() {
            refusals.push("outputs and Dapr's API need the operator's setting `outputsHost`".into());
        }
        let is_no_login = |name: &&String| {
            namespace.secrets.get(name).is_some_and(|kind| *kind != SecretUse::RegistryLogin)
        };
        if let Some(name) =
            workload.image_credentials.as_ref().filter(is_no_login).filter(|_| workload.build.is_some())
        {
            refusals.push(format!("the secret `{name}` is not of the type kubernetes.io/dockerconfigjson"));
        }
        for variable in pod::items(&pod["spec"]["containers"][0]["env"]) {
            if variable["value"].as_str().is_some_and(|value| value.len() > LONGEST_VARIABLE) {
                let what = if variable["name"] == "FUNI_SCRIPT" {
                    "the script".into()
                } else {
                    variable["name"].to_string()
                };
                refusals.push(format!("{what} is longer than the limit of {} KiB", LONGEST_VARIABLE >> 10));
            }
        }
        if !settings.allow.any_service_account {
            let is_allowed = |name: &str| {
                namespace.served.allows_account(name)
                    || namespace.accounts.get(name).is_none_or(|account| account.is_for_functions)
            };
            refusals.extend(accounts.iter().filter(|name| !is_allowed(name)).map(|name| {
                format!("the service account `{name}` needs the label `app: openfaas`, or a place in the namespace's annotation `{ACCOUNTS_ANNOTATION}`")
            }));
            let tokens = secrets
                .iter()
                .filter(|(name, _)| namespace.secrets.get(name) == Some(&SecretUse::AccountToken));
            refusals
                .extend(tokens.map(|(name, _)| format!("the secret `{name}` is a service account's token")));
        }
        fail_if_any("Refused", refusals)?;

        let missing = secrets
            .iter()
            .filter(|(name, is_optional)| !is_optional && namespace.secrets.get(name).is_none());
        fail_if_any(
            "SecretNotFound",
            missing.map(|(name, _)| format!("secret `{name}` does not exist")).collect(),
        )?;
        let missing = accounts.iter().filter(|name| namespace.accounts.get(name).is_none());
        fail_if_any(
            "ServiceAccountNotFound",
            missing.map(|name| format!("service account `{name}` does not exist")).collect(),
        )
    }
}

fn fail_if_any(reason: &'static str, lines: Vec<String>) -> Result<(), Fault> {
    lines
        .into_iter()
        .reduce(|all, line| all + "\n" + &line)
        .map_or(Ok(()), |all| Err(Fault::new(reason, all)))
}
