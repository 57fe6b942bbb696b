//! OpenFaaS's REST API, over any backend. `openapi.yaml` describes it.

mod call;
mod functions;
mod logs;
mod namespaces;
mod overview;
mod queues;
mod secrets;
pub mod wire;

use std::sync::Arc;

use funi_backend::{Backend, Write};
use funi_events::Dispatcher;
use funi_gateway::Gateway;
use funi_model::StarlarkCheck;
use funi_proxy::{Request, Response, reply};
use http::{HeaderValue, StatusCode};
use serde_json::json;

use self::call::{Answer, Call, Refusal, json};
use crate::{History, metrics};

/// A secret of 1 MiB, sent both as escaped text and as base64.
pub(crate) const BODY_LIMIT: usize = 8 << 20;

pub struct Api {
    pub gateway: Arc<Gateway>,
    pub backend: Backend,
    pub dispatcher: Arc<Dispatcher>,
    pub check_starlark: StarlarkCheck,
    pub history: History,
}

impl Api {
    /// The caller has been authenticated.
    pub(crate) async fn answer(&self, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let answer = match Call::read(&head.uri, body).await {
            Ok(call) => self.dispatch(head.method.as_str(), head.uri.path(), &call).await,
            Err(refusal) => Err(refusal),
        };
        answer.unwrap_or_else(|Refusal(status, cause)| reply::error(status, cause))
    }

    async fn dispatch(&self, method: &str, path: &str, call: &Call) -> Answer {
        let path = path.strip_prefix("/system").unwrap_or(path).trim_matches('/');
        match (method, &path.split('/').collect::<Vec<_>>()[..]) {
            ("GET", ["functions"]) => self.list_functions(call).await,
            ("POST", ["functions"]) => self.deploy(call, Write::Create).await,
            ("PUT", ["functions"]) => self.deploy(call, Write::Update).await,
            ("DELETE", ["functions"]) => self.remove(call).await,
            ("GET", ["function", name]) => self.describe(name, call).await,
            ("POST", ["scale-function", name]) => self.scale(name, call).await,
            ("GET", ["logs"]) => self.logs(call),
            ("GET", ["secrets"]) => self.list_secrets(call).await,
            ("POST", ["secrets"]) => self.put_secret(call, Write::Create).await,
            ("PUT", ["secrets"]) => self.put_secret(call, Write::Update).await,
            ("DELETE", ["secrets"]) => self.remove_secret(call).await,
            ("GET", ["namespaces"]) => self.list_namespaces().await,
            ("POST", ["namespace" | "namespaces"]) => self.put_namespace(None, call, Write::Create).await,
            ("GET", ["namespace" | "namespaces", name]) => {
                json(&self.namespace(name, StatusCode::NOT_FOUND).await?)
            }
            ("PUT", ["namespace" | "namespaces", name]) => {
                self.put_namespace(Some(name), call, Write::Update).await
            }
            ("DELETE", ["namespace" | "namespaces", name]) => self.remove_namespace(name).await,
            ("GET", ["queues"]) => self.list_queues().await,
            ("GET", ["dead-letters", name]) => self.list_dead_letters(name, call).await,
            ("POST", ["dead-letters", name, "replay"]) => self.replay(name, call).await,
            ("DELETE", ["dead-letters", name]) => self.discard(name, call).await,
            ("POST", ["inputs", name, input]) => self.test_input(name, input, call).await,
            ("GET", ["overview"]) => self.overview(call).await,
            ("GET", ["history"]) => self.history(call),
            ("GET", ["templates"]) => self.list_templates(call).await,
            ("GET", ["info"]) => self.info(),
            ("GET", ["openapi.yaml"]) => Ok(reply::typed(
                StatusCode::OK,
                HeaderValue::from_static("application/yaml"),
                include_str!("../openapi.yaml"),
            )),
            ("GET", ["metrics"]) => {
                let functions: Vec<_> = self.gateway.routes().iter().map(|route| route.status()).collect();
                Ok(metrics::page(&functions, &self.backend.queue.backlogs().await).into_response())
            }
            (
                _,
                ["functions" | "logs" | "secrets" | "namespaces" | "info"]
                | ["function" | "scale-function" | "namespace", _],
            ) => Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, format!("this route does not take {method}"))),
            _ => {
                Err(Refusal(StatusCode::NOT_FOUND, "there is no such route; see /system/openapi.yaml".into()))
            }
        }
    }

    fn info(&self) -> Answer {
        let release = env!("CARGO_PKG_VERSION");
        let version = json!({"release": release, "sha": option_env!("FUNI_COMMIT").unwrap_or("unknown")});
        let provider =
            json!({"provider": "funicular", "orchestration": self.backend.name, "version": version});
        let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { std::env::consts::ARCH };
        json(&json!({"provider": provider, "version": version, "arch": arch}))
    }
}
