//! The REST API's functions, secrets and namespaces are the cluster's own objects.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use funi_backend::{Change, Namespace, Problems, Store, StoreError, Watch, Write};
use funi_model::{Declaration, Deployable, Deployment, Id, Secret};
use kube::ResourceExt;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::Cluster;
use crate::api::{self, ApiError};
use crate::cluster::State;
use crate::kind::Kind;
use crate::manifest::{DEPLOYED_ANNOTATION, MANAGER, MANAGER_LABEL};
use crate::mirror::Update;
use crate::views::{SERVED_ANNOTATION, SecretUse};

/// How long a write waits for its effect, so that the caller's next request sees it. It is durable before.
const EFFECT: Duration = Duration::from_secs(3);

#[async_trait]
impl Store for Cluster {
    fn watch(&self) -> Watch<Change> {
        let mut state = self.state.lock();
        let versions = state.namespaces.values().flat_map(|namespace| namespace.plans.values());
        let present: Vec<_> =
            versions.filter_map(|plan| Some(Change::Put(plan.serving.as_ref()?.function.clone()))).collect();
        state.functions.add(present)
    }

    fn function(&self, id: &Id) -> Option<std::sync::Arc<funi_backend::Function>> {
        self.read(id, |namespace| Some(namespace.plans.get(&id.name)?.serving.as_ref()?.function.clone()))
    }

    fn problems(&self) -> Problems {
        let mut problems = Problems::default();
        for namespace in self.state.lock().namespaces.values() {
            for (name, fault) in
                namespace.plans.iter().filter_map(|(name, plan)| Some((name, plan.fault.as_ref()?)))
            {
                problems.functions.entry(namespace.id(name)).or_default().declaration =
                    Some(fault.message.clone());
            }
        }
        for (id, reported) in self.context.reports.lines() {
            problems.functions.entry(id).or_default().reported = reported;
        }
        problems
    }

    fn definitions(&self, namespace: &str) -> Vec<Value> {
        let state = self.state.lock();
        let Some(namespace) = state.namespaces.get(namespace) else { return Vec::new() };
        let documents =
            |kind| namespace.resources(kind).map(move |(name, found)| namespace.document(kind, name, found));
        let kinds = Kind::COMPONENTS.into_iter().chain([Kind::Template]);
        kinds.flat_map(documents).filter_map(|text| serde_json::from_str(&text).ok()).collect()
    }

    async fn deploy(
        &self,
        declaration: &Declaration,
        resolved: Deployable,
        write: Write,
    ) -> Result<(), StoreError> {
        let (id, (kind, spec)) = (&resolved.workload.id, resource_of(declaration)?);
        let what = format!("function `{id}`");
        self.check_origin(id)?;
        let present = self.read(id, |namespace| Some(namespace.plans.get(&id.name)?.kind));
        if let Some(other) = present.filter(|present| *present != kind) {
            write.check(true, what.clone())?;
            return Err(StoreError::Refused(format!(
                "{what} is a resource of {}; remove it first",
                other.api_version()
            )));
        }
        if let Some(fault) =
            self.read(id, |namespace| namespace.foresee(kind, &id.name, &spec, &self.context))
        {
            return Err(StoreError::Refused(fault.message));
        }
        let (api, time) = (kind.api(&self.client, &id.namespace), jiff::Timestamp::now().to_string());
        let written = async {
            if write == Write::Create {
                let mut function = DynamicObject::new(&id.name, &kind.resource()).data(json!({"spec": spec}));
                function.annotations_mut().insert(DEPLOYED_ANNOTATION.into(), time);
                return api::call(api.create(&post_params(), &function)).await;
            }
            let mut annotations = api::call(api.get(&id.name)).await?.annotations().clone();
            annotations.insert(DEPLOYED_ANNOTATION.into(), time);
            let patch = api::json_patch(json!([
                {"op": "add", "path": "/spec", "value": spec},
                {"op": "add", "path": "/metadata/annotations", "value": annotations},
            ]))?;
            api::call(api.patch(&id.name, &api::patch_params(), &patch)).await
        };
        self.observe(
            &id.namespace,
            kind,
            Update::Written(written.await.map_err(|error| failure(&error, what))?),
        );
        self.settle(|state| {
            let resource =
                state.namespaces.get(&id.namespace).and_then(|namespace| namespace.resource(kind, &id.name));
            resource.is_none_or(|resource| resource.status.observed_generation == resource.generation)
        })
        .await;
        Ok(())
    }

    async fn remove(&self, function: &Id) -> Result<(), StoreError> {
        let what = format!("function `{function}`");
        self.check_origin(function)?;
        let kind = self.read(function, |namespace| Some(namespace.plans.get(&function.name)?.kind));
        let kind = kind.ok_or_else(|| StoreError::Absent(what.clone()))?;
        self.delete(kind, function, what).await?;
        self.settle(|state| {
            state
                .namespaces
                .get(&function.namespace)
                .is_none_or(|namespace| namespace.resource(kind, &function.name).is_none())
        })
        .await;
        Ok(())
    }

    async fn secret(&self, id: &Id) -> Result<Option<Secret>, StoreError> {
        if !self.has_secret(id) {
            return Ok(None);
        }
        let secret = api::call(Kind::Secret.api(&self.client, &id.namespace).get_opt(&id.name)).await;
        let secret = secret.map_err(|error| StoreError::Failed(error.to_string()))?;
        Ok(secret.map(|secret| {
            let decode =
                |(key, value): (&String, &Value)| Some((key.clone(), STANDARD.decode(value.as_str()?).ok()?));
            Secret {
                id: id.clone(),
                files: secret.data["data"].as_object().into_iter().flatten().filter_map(decode).collect(),
            }
        }))
    }

    async fn secret_names(&self, namespace: &str) -> Result<Vec<String>, StoreError> {
        let state = self.state.lock();
        let secrets =
            state.namespaces.get(namespace).into_iter().flat_map(|namespace| namespace.secrets.iter());
        let mut names: Vec<_> = secrets
            .filter(|(_, kind)| **kind != SecretUse::AccountToken)
            .map(|(name, _)| name.clone())
            .collect();
        names.sort();
        Ok(names)
    }

    async fn put_secret(&self, id: &Id, value: Vec<u8>, write: Write) -> Result<(), StoreError> {
        let (api, data) = (
            Kind::Secret.api(&self.client, &id.namespace),
            json!({"data": {&id.name: STANDARD.encode(value)}}),
        );
        let written = match write {
            Write::Create => {
                api::call(api.create(
                    &post_params(),
                    &DynamicObject::new(&id.name, &Kind::Secret.resource()).data(data),
                ))
                .await
            }
            // Keys that someone else has added stay.
            Write::Update => api::call(api.patch(&id.name, &api::patch_params(), &Patch::Merge(data))).await,
        };
        let written = written.map_err(|error| failure(&error, format!("secret `{id}`")))?;
        self.observe(&id.namespace, Kind::Secret, Update::Written(written));
        self.settle(|state| {
            state
                .namespaces
                .get(&id.namespace)
                .is_none_or(|namespace| namespace.secrets.get(&id.name).is_some())
        })
        .await;
        Ok(())
    }

    async fn remove_secret(&self, id: &Id) -> Result<(), StoreError> {
        let what = format!("secret `{id}`");
        Write::Update.check(self.has_secret(id), what.clone())?;
        self.delete(Kind::Secret, id, what).await?;
        self.settle(|state| {
            state
                .namespaces
                .get(&id.namespace)
                .is_none_or(|namespace| namespace.secrets.get(&id.name).is_none())
        })
        .await;
        Ok(())
    }

    async fn namespaces(&self) -> Result<Vec<Namespace>, StoreError> {
        let shown = |map: &BTreeMap<String, String>| {
            map.iter()
                .filter(|(key, _)| !is_administrators(key))
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect()
        };
        let state = self.state.lock();
        let mut namespaces: Vec<_> = (state.namespaces.iter())
            .map(|(name, known)| Namespace {
                name: name.clone(),
                labels: shown(&known.served.labels),
                annotations: shown(&known.served.annotations),
            })
            .collect();
        namespaces.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(namespaces)
    }

    async fn put_namespace(&self, namespace: Namespace, write: Write) -> Result<(), StoreError> {
        let Namespace { name, mut labels, mut annotations } = namespace;
        let what = format!("namespace `{name}`");
        if let Some(key) = labels.keys().chain(annotations.keys()).find(|key| is_administrators(key)) {
            return Err(StoreError::Refused(format!("`{key}` is for the cluster's administrators to set")));
        }
        let is_ours = self.made_namespace(&name);
        write
            .check(is_ours.is_some() || (write == Write::Create && self.is_reserved(&name)), what.clone())?;
        annotations.insert(SERVED_ANNOTATION.into(), "1".into());
        if is_ours != Some(false) {
            labels.insert(MANAGER_LABEL.into(), MANAGER.into());
        }
        let mut object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels, "annotations": annotations}});
        let api = Kind::Namespace.api(&self.client, "");
        let written = match write {
            Write::Create => api::apply(&api, object.take(), None).await,
            Write::Update => {
                api::call(api.patch(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(object))).await
            }
        };
        let written = written.map_err(|error| failure(&error, what))?;
        self.settle(|state| {
            state.namespaces.get(&name).is_some_and(|known| {
                known.is_listed()
                    && (&known.served.labels, &known.served.annotations)
                        == (written.labels(), written.annotations())
            })
        })
        .await;
        Ok(())
    }

    async fn remove_namespace(&self, name: &str) -> Result<(), StoreError> {
        let what = format!("namespace `{name}`");
        if !self.made_namespace(name).ok_or_else(|| StoreError::Absent(what.clone()))? {
            return Err(StoreError::Refused(format!(
                "{what} was not made through this API, and may hold more than functions"
            )));
        }
        self.delete(Kind::Namespace, &Id::new(name, ""), what).await?;
        self.settle(|state| !state.namespaces.contains_key(name)).await;
        Ok(())
    }
}

impl Cluster {
    /// What a Function says beyond OpenFaaS's fields would be lost if the API replaced it.
    fn check_origin(&self, id: &Id) -> Result<(), StoreError> {
        let is_declared = self.read(id, |namespace| {
            Some(
                namespace.plans.get(&id.name)?.kind == Kind::Function
                    && namespace.resource(Kind::Function, &id.name)?.deployed.is_none(),
            )
        });
        if is_declared == Some(true) {
            let resource = format!("{}/{}", Kind::Function.plural(), id.name);
            return Err(StoreError::Refused(format!(
                "function `{id}` comes from the resource {resource}; change it there"
            )));
        }
        Ok(())
    }

    async fn settle(&self, holds: impl Fn(&State) -> bool) {
        let _ = timeout(EFFECT, self.until(holds)).await;
    }

    async fn delete(&self, kind: Kind, id: &Id, what: String) -> Result<(), StoreError> {
        let api = kind.api(&self.client, &id.namespace);
        api::call(api.delete(&id.name, &DeleteParams::background()))
            .await
            .map(drop)
            .map_err(|error| failure(&error, what))
    }

    fn has_secret(&self, id: &Id) -> bool {
        self.read(id, |namespace| namespace.secrets.get(&id.name).copied())
            .is_some_and(|kind| kind != SecretUse::AccountToken)
    }

    /// Whether this API made the namespace. `None` if it is not served.
    fn made_namespace(&self, name: &str) -> Option<bool> {
        Some(
            self.state
                .lock()
                .namespaces
                .get(name)?
                .served
                .labels
                .get(MANAGER_LABEL)
                .is_some_and(|manager| manager == MANAGER),
        )
    }
}

/// Such keys decide what a namespace's pods may do.
fn is_administrators(key: &str) -> bool {
    let prefix = key.split_once('/').unwrap_or_default().0;
    ["kubernetes.io", "k8s.io", "funi.dev"].iter().any(|domain| prefix.ends_with(domain))
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() }
}

fn failure(error: &ApiError, what: String) -> StoreError {
    match error.code {
        Some(404) => StoreError::Absent(what),
        Some(409) => StoreError::Exists(what),
        _ if error.is_rejection() => StoreError::Refused(error.to_string()),
        _ => StoreError::Failed(error.to_string()),
    }
}

/// The kind and spec of the Function resource that a request asks for.
fn resource_of(declaration: &Declaration) -> Result<(Kind, Value), StoreError> {
    let resource = match declaration {
        Declaration::Deployment(deployment) => {
            return Ok((Kind::OpenFaasFunction, function_spec(deployment)));
        }
        Declaration::Resource(resource) => resource,
    };
    let kind = Kind::FUNCTIONS.into_iter().find(|kind| resource["apiVersion"] == kind.api_version());
    let unserved =
        || format!("a cluster does not serve {}; `funi resolve` converts it", resource["apiVersion"]);
    Ok((kind.ok_or_else(|| StoreError::Refused(unserved()))?, resource["spec"].clone()))
}

/// The spec of an OpenFaaS Function, with the fields in faas-cli's order and the empty ones left out.
pub fn function_spec(deployment: &Deployment) -> Value {
    let fields = [
        ("name", json!(deployment.service)),
        ("image", json!(deployment.image)),
        ("handler", json!(deployment.env_process)),
        ("environment", json!(deployment.env_vars)),
        ("labels", json!(deployment.labels)),
        ("annotations", json!(deployment.annotations)),
        ("limits", json!(deployment.limits)),
        ("requests", json!(deployment.requests)),
        ("constraints", json!(deployment.constraints)),
        ("secrets", json!(deployment.secrets)),
        ("readOnlyRootFilesystem", json!(deployment.read_only_root_filesystem)),
    ];
    let empty = [Value::Null, json!(""), json!(false), json!([]), json!({})];
    fields.into_iter().filter(|(_, value)| !empty.contains(value)).collect()
}
