//! Reads a request to the API, and writes its answer.

use std::collections::HashMap;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{FromRequest, Query};
use axum::response::IntoResponse;
use bytes::Bytes;
use funi_backend::{QueueError, StoreError};
use funi_model::{DEFAULT_NAMESPACE, Id};
use funi_proxy::body::{self, ReadError};
use funi_proxy::{Response, reply};
use http::{HeaderValue, StatusCode};
use http_body_util::BodyExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Api;

/// The limit leaves room for a secret of 1 MiB that is sent both as escaped text and as base64.
pub(crate) const BODY_LIMIT: usize = 8 << 20;

/// The status and the text of a reply that refuses a request.
pub(super) struct ApiError(pub(super) StatusCode, pub(super) String);

pub(super) type Answer = Result<Response, ApiError>;

impl ApiError {
    pub(super) fn invalid(cause: impl Display) -> Self {
        Self(StatusCode::BAD_REQUEST, cause.to_string())
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        let status = match error {
            StoreError::Absent(_) => StatusCode::NOT_FOUND,
            StoreError::Exists(_) => StatusCode::CONFLICT,
            // After a 409, faas-cli would try again as an update, and never show the reason.
            StoreError::Refused(_) => StatusCode::FORBIDDEN,
            StoreError::Failed(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.to_string())
    }
}

impl From<QueueError> for ApiError {
    fn from(error: QueueError) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> axum::response::Response {
        reply::error(self.0, self.1).into_response()
    }
}

/// A request to the API, read in full. Every handler takes one as its last argument.
pub(super) struct ApiRequest {
    pub(super) api: Arc<Api>,
    /// A parameter with an empty value is left out, because OpenFaaS's clients send those for options that are not set.
    query: HashMap<String, String>,
    pub(super) body: Bytes,
}

impl<S: Send + Sync> FromRequest<S> for ApiRequest {
    type Rejection = ApiError;

    async fn from_request(request: axum::extract::Request, _: &S) -> Result<Self, ApiError> {
        let (mut head, content) = request.into_parts();
        let missing =
            || ApiError(StatusCode::INTERNAL_SERVER_ERROR, "the request has bypassed the API".into());
        let api = head.extensions.remove().ok_or_else(missing)?;
        let Query(mut query) =
            Query::<HashMap<String, String>>::try_from_uri(&head.uri).map_err(ApiError::invalid)?;
        query.retain(|_, value| !value.is_empty());
        match body::read(content.map_err(std::io::Error::other).boxed_unsync(), BODY_LIMIT).await {
            Ok(body) => Ok(Self { api, query, body }),
            Err(error @ ReadError::TooLarge(_)) => {
                Err(ApiError(StatusCode::PAYLOAD_TOO_LARGE, error.to_string()))
            }
            Err(error) => Err(ApiError::invalid(error)),
        }
    }
}

impl ApiRequest {
    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        let text = self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.body);
        serde_json::from_slice(text)
            .map_err(|error| ApiError::invalid(format_args!("the body is not valid: {error}")))
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    pub(super) fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, ApiError> {
        let unusable =
            |error| ApiError(StatusCode::UNPROCESSABLE_ENTITY, format!("`{name}` is not valid: {error}"));
        self.text(name).map(str::parse).transpose().map_err(unusable)
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        self.text(name).is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
    }

    /// The body's namespace, else the query's, else the default.
    pub(super) fn namespace<'a>(&'a self, in_body: Option<&'a str>) -> &'a str {
        in_body.filter(|name| !name.is_empty()).or(self.text("namespace")).unwrap_or(DEFAULT_NAMESPACE)
    }

    /// Reads `NAME.NAMESPACE`, or `NAME` in the namespace that the request gives.
    pub(super) fn function(&self, name: &str, namespace: Option<&str>) -> Id {
        let (name, namespace) = name.split_once('.').unwrap_or((name, self.namespace(namespace)));
        Id::new(name, namespace)
    }
}

pub(super) fn json(value: &impl Serialize) -> Answer {
    json_reply(serde_json::to_vec(value))
}

/// Writes a long list without holding all its items at once.
pub(super) fn json_list(items: impl Iterator<Item: Serialize>) -> Answer {
    let mut text = Vec::new();
    let written = serde::Serializer::collect_seq(&mut serde_json::Serializer::new(&mut text), items);
    json_reply(written.map(|()| text))
}

fn json_reply(text: serde_json::Result<Vec<u8>>) -> Answer {
    let text = text.map_err(|error| ApiError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(reply::typed(StatusCode::OK, HeaderValue::from_static("application/json"), text))
}

pub(super) fn accepted() -> Response {
    reply::empty(StatusCode::ACCEPTED)
}
