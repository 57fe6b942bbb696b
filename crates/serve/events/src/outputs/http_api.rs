//! The part of Dapr's HTTP API that reaches outputs, and the route behind Starlark's `ctx.send`.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use funi_proxy::{Peer, Request, Response, Service, body, reply};
use http::header::{CONTENT_TYPE, ORIGIN};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{Refusal, Sending, Sidecar};
use crate::grpc;

/// The same limit as Dapr's.
const BODY_LIMIT: usize = 4 << 20;
const JSON: HeaderValue = HeaderValue::from_static("application/json");

#[funi_proxy::async_trait]
impl Service for Sidecar {
    async fn handle(self: Arc<Self>, request: Request, _: Peer) -> Response {
        let (head, content) = request.into_parts();
        if head.headers.contains_key(ORIGIN) {
            return reply::error(StatusCode::FORBIDDEN, "web pages may not send to outputs");
        }
        let content = match body::read(content, BODY_LIMIT).await {
            Ok(content) => content,
            Err(error) => return reply::unreadable(&error),
        };
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).map(str::to_owned);
        let sending = Sending {
            content_type: header(CONTENT_TYPE.as_str()),
            traceparent: header("traceparent"),
            ..Sending::default()
        };
        if sending.content_type.as_ref().is_some_and(|kind| kind.starts_with(grpc::CONTENT_TYPE)) {
            return self.answer_grpc(head.uri.path(), &content, sending.traceparent).await;
        }
        self.answer_http(&head, content, sending).await.unwrap_or_else(|refusal| {
            let (status, code) = match refusal {
                Refusal::Undeclared(_) => (StatusCode::FORBIDDEN, "ERR_OUTPUT_FORBIDDEN"),
                Refusal::Invalid(_) => (StatusCode::BAD_REQUEST, "ERR_MALFORMED_REQUEST"),
                Refusal::Failed(_) => (StatusCode::INTERNAL_SERVER_ERROR, "ERR_OUTPUT_FAILED"),
            };
            reply::typed(status, JSON, json!({"errorCode": code, "message": refusal.to_string()}).to_string())
        })
    }
}

impl Sidecar {
    async fn answer_http(&self, head: &Parts, data: Bytes, sending: Sending) -> Result<Response, Refusal> {
        let words: Vec<_> = head
            .uri
            .path()
            .splitn(5, '/')
            .skip(1)
            .map(|word| percent_decode_str(word).decode_utf8_lossy())
            .collect();
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let metadata = query
            .filter_map(|(name, value)| {
                Some((name.strip_prefix("metadata.")?.to_owned(), value.into_owned()))
            })
            .collect();
        let done = reply::empty(StatusCode::NO_CONTENT);
        match (&head.method, &words.iter().map(AsRef::as_ref).collect::<Vec<&str>>()[..]) {
            (&Method::GET, ["v1.0", "healthz", ..]) => Ok(done),
            (&Method::GET, ["v1.0", "metadata"]) => {
                let id = &self.function.workload.id;
                Ok(reply::typed(
                    StatusCode::OK,
                    JSON,
                    json!({"id": format!("{}-{}", id.name, id.namespace)}).to_string(),
                ))
            }
            (&Method::POST | &Method::PUT, ["v1.0", "publish", pubsub, topic]) => {
                self.publish(pubsub, topic, Sending { data, metadata, ..sending }).await.map(|()| done)
            }
            (&Method::POST | &Method::PUT, ["v1.0", "bindings", name]) => {
                let Some(answer) =
                    self.invoke_binding(name, binding_request(&data, sending.traceparent)?).await?
                else {
                    return Ok(done);
                };
                let mut response = reply::typed(
                    StatusCode::OK,
                    answer.headers().get(CONTENT_TYPE).cloned().unwrap_or(JSON),
                    answer.body().clone(),
                );
                response.headers_mut().insert("metadata.statuscode", answer.status().as_u16().into());
                Ok(response)
            }
            (&Method::POST, ["funi", "outputs", name]) => {
                let answer = self
                    .send(
                        &format!("`{name}`"),
                        |output| output.name == *name,
                        Sending { data, metadata, ..sending },
                    )
                    .await?;
                // The reply holds the output's status and headers as one line of JSON, followed by the output's body.
                Ok(answer.map_or(done, |answer| {
                    let head = json!({"status": answer.status().as_u16(), "headers": header_texts(&answer)});
                    Response::new(body::full([head.to_string().as_bytes(), b"\n", answer.body()].concat()))
                }))
            }
            _ => Ok(reply::error(
                StatusCode::NOT_FOUND,
                "of Dapr's API only publishing and output bindings are supported",
            )),
        }
    }
}

pub(super) fn header_texts(reply: &http::Response<Bytes>) -> HashMap<String, String> {
    reply
        .headers()
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()))
        .collect()
}

fn binding_request(body: &[u8], traceparent: Option<String>) -> Result<Sending, Refusal> {
    let request: Value = serde_json::from_slice(body)
        .map_err(|error| Refusal::Invalid(format!("the body is not JSON: {error}")))?;
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(Sending {
        // Dapr sends the JSON of `data`, so a string keeps its quotes.
        data: request.get("data").map(Value::to_string).unwrap_or_default().into(),
        content_type: None,
        operation: request["operation"].as_str().filter(|name| !name.is_empty()).map(str::to_owned),
        metadata: request["metadata"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| (name.clone(), text(value)))
            .collect(),
        traceparent,
    })
}
