//! The namespaces that functions may be in.

use funi_backend::{Namespace, StoreError, Write};
use funi_model::validate_name;
use http::StatusCode;

use super::Api;
use super::call::{Answer, Call, Refusal, accepted, json};

impl Api {
    /// A namespace that does not exist is refused with the status `absent`.
    pub(super) async fn namespace(&self, name: &str, absent: StatusCode) -> Result<Namespace, Refusal> {
        let found =
            self.backend.store.namespaces().await?.into_iter().find(|namespace| namespace.name == name);
        found.ok_or_else(|| Refusal(absent, format!("namespace `{name}` does not exist")))
    }

    pub(super) async fn list_namespaces(&self) -> Answer {
        json(
            &self
                .backend
                .store
                .namespaces()
                .await?
                .into_iter()
                .map(|namespace| namespace.name)
                .collect::<Vec<_>>(),
        )
    }

    pub(super) async fn put_namespace(&self, name: Option<&str>, call: &Call, write: Write) -> Answer {
        let mut namespace: Namespace = call.json()?;
        namespace.name = name.map_or(namespace.name, str::to_owned);
        validate_name(&namespace.name).map_err(Refusal::invalid)?;
        if namespace.name.starts_with("kube-") {
            return Err(StoreError::Refused("namespaces that begin with `kube-` are reserved".into()).into());
        }
        self.backend.store.put_namespace(namespace, write).await?;
        Ok(accepted())
    }

    pub(super) async fn remove_namespace(&self, name: &str) -> Answer {
        self.namespace(name, StatusCode::NOT_FOUND).await?;
        if let Some(route) = self.gateway.routes().iter().find(|route| route.id.namespace == name) {
            let cause = format!(
                "namespace `{name}` still holds the function `{}`; remove its functions first",
                route.id.name
            );
            return Err(Refusal(StatusCode::CONFLICT, cause));
        }
        self.backend.store.remove_namespace(name).await?;
        Ok(accepted())
    }
}
