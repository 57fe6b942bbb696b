//! `bindings.http`: a request to the component's URL, or to a path under it.

use bytes::Bytes;
use funi_model::Channel;
use funi_outbound::Guarded;
use funi_outbound::reqwest::Url;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use super::{Refusal, Sending};
use crate::brokers::{Error, Settings};

pub(crate) const SETTINGS: &[&str] = &["url", "securityToken", "securityTokenHeader", "errorIfNot2XX"];

pub(super) async fn send(
    client: &Guarded,
    settings: &Settings,
    output: &Channel,
    sending: Sending,
) -> Result<http::Response<Bytes>, Refusal> {
    let operation = sending
        .operation
        .as_ref()
        .or(output.operation.as_ref())
        .map_or("POST".into(), |name| name.to_ascii_uppercase());
    let method = match operation.as_str() {
        "CREATE" => Method::POST,
        "GET" | "HEAD" | "POST" | "PUT" | "PATCH" | "DELETE" | "OPTIONS" => {
            operation.parse().unwrap_or_default()
        }
        _ => return Err(Refusal::Invalid(format!("an HTTP output has no operation `{operation}`"))),
    };
    let url = target(settings.required("url")?, sending.metadata.get("path").map(String::as_str))?;

    // As in Dapr, the metadata whose names begin with a capital are headers.
    let given = sending
        .metadata
        .iter()
        .filter(|(name, _)| name.starts_with(char::is_uppercase))
        .map(|(name, value)| (name.as_str(), value.as_str()));
    let content_type = (CONTENT_TYPE.as_str(), sending.content_type.as_deref().unwrap_or("application/json"));
    let trace = sending.traceparent.as_deref().map(|parent| ("traceparent", parent));
    let token = settings.text("securityTokenHeader").zip(settings.text("securityToken"));
    let mut headers = HeaderMap::new();
    for (name, value) in [content_type].into_iter().chain(trace).chain(given).chain(token) {
        let (Ok(parsed), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
            return Err(Refusal::Invalid(format!("`{name}` or its value cannot stand in a header")));
        };
        if ![CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING].contains(&parsed) {
            headers.insert(parsed, value);
        }
    }
    let failed = |error: funi_outbound::GuardedError| Error(format!("`{}`: {error}", output.component));
    let body = if matches!(method, Method::GET | Method::HEAD) { Bytes::new() } else { sending.data };
    let response = client.send(method, url, headers, body).await.map_err(failed)?;
    let mut reply = http::Response::new(());
    (*reply.status_mut(), *reply.headers_mut()) = (response.status(), response.headers().clone());
    let content = funi_outbound::read(response).await.map_err(failed)?;
    Ok(reply.map(|()| content))
}

fn target(base: &str, path: Option<&str>) -> Result<Url, Refusal> {
    let base = Url::parse(base).map_err(|error| Refusal::Invalid(format!("`url` is no URL: {error}")))?;
    let Some(path) = path.filter(|path| !path.is_empty()) else { return Ok(base) };
    let (path, query) =
        path.split_once('?').map_or((path, base.query()), |(path, query)| (path, Some(query)));
    let folder = format!("{}/", base.path().trim_end_matches('/'));
    let mut url = base.clone();
    url.set_path(&format!("{folder}{}", path.trim_start_matches('/')));
    url.set_query(query);
    if url.path().starts_with(&folder) {
        Ok(url)
    } else {
        Err(Refusal::Invalid("`path` leads out of the output's URL".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_under_the_outputs_url() {
        let joined = |path| target("http://h/api?key=1", Some(path)).map(String::from).ok();
        assert_eq!(joined("/a b").as_deref(), Some("http://h/api/a%20b?key=1"));
        assert_eq!(joined("//other/x?q=2").as_deref(), Some("http://h/api/other/x?q=2"));
        assert_eq!(["../admin", "%2e%2e/admin", "..\\admin"].map(joined), [None, None, None]);
    }
}
