//! Reads a request to the API, and writes its answer.

use std::collections::HashMap;
use std::fmt::Display;
use std::str::FromStr;

use bytes::Bytes;
use funi_backend::{QueueError, StoreError};
use funi_model::{DEFAULT_NAMESPACE, Id};
use funi_proxy::body::{self, ReadError};
use funi_proxy::{Body, Response, reply};
use http::{HeaderValue, StatusCode, Uri};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::BODY_LIMIT;

pub(super) struct Refusal(pub(super) StatusCode, pub(super) String);

pub(super) type Answer = Result<Response, Refusal>;

impl Refusal {
    pub(super) fn invalid(cause: impl Display) -> Self {
        Self(StatusCode::BAD_REQUEST, cause.to_string())
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        let status = match error {
            StoreError::Absent(_) => StatusCode::NOT_FOUND,
            StoreError::Exists(_) => StatusCode::CONFLICT,
            // Not 409, which makes faas-cli try again as an update and drop the reason.
            StoreError::Refused(_) => StatusCode::FORBIDDEN,
            StoreError::Failed(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.to_string())
    }
}

impl From<QueueError> for Refusal {
    fn from(error: QueueError) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

pub(super) struct Call {
    query: HashMap<String, String>,
    pub(super) body: Bytes,
}

impl Call {
    pub(super) async fn read(uri: &Uri, content: Body) -> Result<Self, Refusal> {
        let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned();
        let query = pairs.filter(|(_, value)| !value.is_empty()).collect();
        match body::read(content, BODY_LIMIT).await {
            Ok(body) => Ok(Self { query, body }),
            Err(error @ ReadError::TooLarge(_)) => {
                Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, error.to_string()))
            }
            Err(error) => Err(Refusal::invalid(error)),
        }
    }

    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        let text = self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.body);
        serde_json::from_slice(text)
            .map_err(|error| Refusal::invalid(format_args!("the body is not valid: {error}")))
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    pub(super) fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Refusal> {
        let unusable =
            |error| Refusal(StatusCode::UNPROCESSABLE_ENTITY, format!("`{name}` is not valid: {error}"));
        self.text(name).map(str::parse).transpose().map_err(unusable)
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        self.text(name).is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
    }

    /// The body's namespace, else the query's, else the default.
    pub(super) fn namespace<'a>(&'a self, in_body: Option<&'a str>) -> &'a str {
        in_body.filter(|name| !name.is_empty()).or(self.text("namespace")).unwrap_or(DEFAULT_NAMESPACE)
    }

    /// `name` may be `NAME.NAMESPACE`.
    pub(super) fn function(&self, name: &str, namespace: Option<&str>) -> Id {
        let (name, namespace) = name.split_once('.').unwrap_or((name, self.namespace(namespace)));
        Id::new(name, namespace)
    }
}

pub(super) fn json(value: &impl Serialize) -> Answer {
    let text = serde_json::to_vec(value)
        .map_err(|error| Refusal(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(reply::typed(StatusCode::OK, HeaderValue::from_static("application/json"), text))
}

pub(super) fn accepted() -> Response {
    reply::empty(StatusCode::ACCEPTED)
}
