//! Deploying, listing, scaling and removing functions.

use std::sync::Arc;
use std::time::Duration;

use funi_backend::{Origin, StoreError, Write};
use funi_gateway::{Route, Status};
use funi_model::{Declaration, Deployment, Id};
use http::StatusCode;
use tokio::time::{sleep, timeout};

use super::Api;
use super::call::{Answer, Call, Refusal, accepted, json};
use super::wire::{FunctionStatus, FunctionUsage, Removal, Scale};

/// How long a write waits to show in this gateway's view, so that its caller reads what it wrote.
const VISIBLE_WITHIN: Duration = Duration::from_secs(2);
const MOST_REPLICAS: u32 = 1000;

impl Api {
    pub(super) async fn list_functions(&self, call: &Call) -> Answer {
        let namespace = self.namespace(call.namespace(None), StatusCode::NOT_FOUND).await?.name;
        let mut routes = self.gateway.routes();
        routes.retain(|route| route.id.namespace == namespace);
        routes.sort_by(|one, other| one.id.cmp(&other.id));
        json(&routes.iter().map(|route| self.status_of(route)).collect::<Vec<_>>())
    }

    pub(super) async fn describe(&self, name: &str, call: &Call) -> Answer {
        let route = self.existing(&call.function(name, None))?;
        let usage = if call.flag("usage") { self.backend.replicas.usage(&route.id).await.ok() } else { None };
        #[expect(clippy::cast_precision_loss, reason = "exact below 8 PiB")]
        let usage = usage.map(|usage| FunctionUsage {
            cpu: usage.millicores,
            total_memory_bytes: usage.memory_bytes as f64,
        });
        json(&FunctionStatus { usage, ..self.status_of(&route) })
    }

    pub(super) async fn deploy(&self, call: &Call, write: Write) -> Answer {
        let (declaration, check) =
            (Declaration::from_json(call.json()?).map_err(Refusal::invalid)?, self.check_starlark);
        let definitions = self.backend.store.definitions(declaration.namespace());
        let resolving =
            tokio::task::spawn_blocking(move || (declaration.resolve(&definitions, check), declaration));
        let (resolved, declaration) =
            resolving.await.map_err(|error| StoreError::Failed(error.to_string()))?;
        let resolved = resolved.map_err(Refusal::invalid)?;
        let workload = &resolved.workload;
        let id = workload.id.clone();
        self.namespace(&id.namespace, StatusCode::BAD_REQUEST).await?;
        for name in workload.secret_names() {
            if self.backend.store.secret(&Id::new(name, &id.namespace)).await?.is_none() {
                return Err(Refusal::invalid(format_args!(
                    "secret `{name}` does not exist in namespace `{}`",
                    id.namespace
                )));
            }
        }
        let (before, least) = (self.gateway.route(&id).map(|route| route.function()), workload.scaling.min);
        self.backend.store.deploy(&declaration, resolved, write).await?;
        self.until_shown(&id, |status| {
            status.is_some_and(|status| match &before {
                None => status.desired >= least,
                Some(before) => {
                    !Arc::ptr_eq(before, &status.function) && (status.desired == 0 || status.desired >= least)
                }
            })
        })
        .await
    }

    pub(super) async fn remove(&self, call: &Call) -> Answer {
        let Removal { function_name, namespace } = call.json()?;
        let id = call.function(&function_name, namespace.as_deref());
        self.backend.store.remove(&id).await?;
        self.until_shown(&id, |status| status.is_none()).await
    }

    pub(super) async fn scale(&self, name: &str, call: &Call) -> Answer {
        let Scale { namespace, replicas } = call.json()?;
        let route = self.existing(&call.function(name, namespace.as_deref()))?;
        if replicas > MOST_REPLICAS {
            return Err(Refusal::invalid(format_args!("a function has at most {MOST_REPLICAS} replicas")));
        }
        self.backend.replicas.scale(&route.id, replicas, route.status().ready).await;
        self.until_shown(&route.id, |status| status.is_some_and(|status| status.desired == replicas)).await
    }

    pub(super) async fn test_input(&self, name: &str, input: &str, call: &Call) -> Answer {
        let route = self.existing(&call.function(name, None))?;
        let (function, wanted) =
            (route.function(), percent_encoding::percent_decode_str(input).decode_utf8_lossy());
        let inputs = function.workload.events.as_ref().map(|events| &events.inputs[..]).unwrap_or_default();
        let Some(input) = inputs.iter().find(|input| input.name == wanted) else {
            let names: Vec<_> = inputs.iter().map(|input| input.name.as_str()).collect();
            return Err(Refusal(
                StatusCode::NOT_FOUND,
                format!("function `{}` has no input `{wanted}`; its inputs are {names:?}", route.id),
            ));
        };
        Ok(self.dispatcher.test_input(&route, input, call.text("contentType"), call.body.clone()).await)
    }

    fn status_of(&self, route: &Route) -> FunctionStatus {
        FunctionStatus { event_faults: self.event_faults(&route.id), ..status_of(&route.status()) }
    }

    pub(super) fn event_faults(&self, function: &Id) -> Vec<String> {
        let faults = self.dispatcher.faults().borrow().get(function).cloned().unwrap_or_default();
        faults.iter().map(|(source, fault)| format!("{source}: {fault}")).collect()
    }

    pub(super) fn existing(&self, function: &Id) -> Result<Arc<Route>, StoreError> {
        self.gateway.route(function).ok_or_else(|| StoreError::Absent(format!("function `{function}`")))
    }

    async fn until_shown(&self, function: &Id, is_shown: impl Fn(Option<Status>) -> bool) -> Answer {
        let shown = async {
            while !is_shown(self.gateway.route(function).map(|route| route.status())) {
                sleep(Duration::from_millis(1)).await;
            }
        };
        // The write is durable either way.
        let _ = timeout(VISIBLE_WITHIN, shown).await;
        Ok(accepted())
    }
}

fn status_of(status: &Status) -> FunctionStatus {
    let function = &status.function;
    let deployment = Deployment::from(&function.workload);
    let mut labels = deployment.labels.unwrap_or_default();
    labels.insert("faas_function".into(), deployment.service.clone());
    FunctionStatus {
        name: deployment.service,
        namespace: function.workload.id.namespace.clone(),
        image: deployment.image,
        env_process: deployment.env_process,
        env_vars: deployment.env_vars,
        constraints: deployment.constraints,
        secrets: deployment.secrets,
        labels: Some(labels),
        annotations: Some(deployment.annotations.unwrap_or_default()),
        limits: deployment.limits,
        requests: deployment.requests,
        read_only_root_filesystem: deployment.read_only_root_filesystem,
        replicas: status.desired,
        available_replicas: status.available(),
        invocation_count: Some(status.counters.durations.count().into()),
        created_at: Some(function.created),
        usage: None,
        event_faults: Vec::new(),
        code: function.workload.code.summary(),
        file: if let Origin::File(file) = &function.origin { Some(file.clone()) } else { None },
        stalled: status.problem.as_ref().map(|problem| problem.cause.to_string()),
    }
}
