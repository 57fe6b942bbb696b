//! Keeps the functions that were deployed through the API up to date with the package's templates and components.

use std::sync::Arc;

use funi_backend::{Store, StoreError};
use funi_model::StarlarkCheck;
use serde_json::Value;

use super::{LocalStore, stored};

impl LocalStore {
    pub(crate) fn set_definitions(&self, definitions: Vec<Value>) {
        self.definitions.send_if_modified(|known| std::mem::replace(known, definitions) != *known);
    }

    pub(crate) async fn follow_definitions(self: Arc<Self>, check: StarlarkCheck) {
        let mut definitions = self.definitions.subscribe();
        definitions.mark_changed();
        while definitions.changed().await.is_ok() {
            if let Err(error) = self.resolve_again(check).await {
                tracing::error!("deployed functions have not followed their templates: {error}");
            }
        }
    }

    async fn resolve_again(&self, check: StarlarkCheck) -> Result<(), StoreError> {
        let _writing = self.writing.lock().await;
        let referring = self.database.read(stored::referring).await;
        for (id, declaration, last_good) in
            referring.map_err(|error| StoreError::Failed(error.to_string()))?
        {
            let before = self.layers.lock().api.functions.get(&id).cloned();
            match declaration.resolve(&self.definitions(&id.namespace), check) {
                // The resolved resources are compared, because a workload that was read from the disk names no template.
                Ok(resolved)
                    if before.is_some()
                        && resolved.whole.as_ref().is_none_or(|whole| *whole == last_good) =>
                {
                    self.layers.lock().api.problems.remove(&id);
                }
                Ok(resolved) => {
                    self.put_function(&declaration, resolved, before).await?;
                    tracing::info!(function = %id, "updated");
                }
                Err(cause) => {
                    let outcome = if before.is_some() {
                        "its last good version keeps serving"
                    } else {
                        "it cannot be served"
                    };
                    tracing::warn!(function = %id, "{outcome}: {cause}");
                    self.layers.lock().api.problems.insert(id, cause.to_string());
                }
            }
        }
        Ok(())
    }
}
