//! Secrets go in through the API, and only their names come out.

use base64::prelude::{BASE64_STANDARD, Engine};
use funi_backend::Write;
use funi_model::{Id, validate_secret_name};
use http::StatusCode;

use super::Api;
use super::call::{Answer, Call, Refusal, accepted, json};
use super::wire::Secret;

/// Kubernetes's limit.
const MOST_BYTES: usize = 1 << 20;

impl Api {
    pub(super) async fn list_secrets(&self, call: &Call) -> Answer {
        let namespace = self.namespace(call.namespace(None), StatusCode::NOT_FOUND).await?.name;
        let listed = |name| Secret { name, namespace: Some(namespace.clone()), ..Secret::default() };
        json(&self.backend.store.secret_names(&namespace).await?.into_iter().map(listed).collect::<Vec<_>>())
    }

    pub(super) async fn put_secret(&self, call: &Call, write: Write) -> Answer {
        let (id, secret) = self.secret_in(call).await?;
        let value = match secret.raw_value.filter(|raw| !raw.is_empty()) {
            Some(raw) => {
                BASE64_STANDARD.decode(raw).map_err(|_| Refusal::invalid("`rawValue` is not base64"))?
            }
            None => secret.value.unwrap_or_default().into_bytes(),
        };
        if value.len() > MOST_BYTES {
            return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, "a secret holds at most 1 MiB".into()));
        }
        self.backend.store.put_secret(&id, value, write).await?;
        Ok(accepted())
    }

    pub(super) async fn remove_secret(&self, call: &Call) -> Answer {
        self.backend.store.remove_secret(&self.secret_in(call).await?.0).await?;
        Ok(accepted())
    }

    async fn secret_in(&self, call: &Call) -> Result<(Id, Secret), Refusal> {
        // The parser's own message may quote the value.
        let secret: Secret = call
            .json()
            .map_err(|_| Refusal::invalid("the body is not JSON with the texts `name` and `value`"))?;
        validate_secret_name(&secret.name).map_err(Refusal::invalid)?;
        let namespace =
            self.namespace(call.namespace(secret.namespace.as_deref()), StatusCode::BAD_REQUEST).await?;
        Ok((Id::new(&secret.name, namespace.name), secret))
    }
}
