//! The two methods of Dapr's gRPC API that reach outputs.

use bytes::Bytes;
use funi_proxy::{Body, Response, reply};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::http_api::header_texts;
use super::{Refusal, Sending, Sidecar};
use crate::grpc::{self, BindingRequest, BindingResponse, PublishRequest};

impl Sidecar {
    pub(super) async fn answer_grpc(
        &self,
        path: &str,
        request: &Bytes,
        traceparent: Option<String>,
    ) -> Response {
        let outcome = match path.strip_prefix("/dapr.proto.runtime.v1.Dapr/") {
            Some("PublishEvent") => self.publish_event(request, traceparent).await,
            Some("InvokeBinding") => self.invoke(request, traceparent).await,
            _ => {
                return response(
                    None,
                    grpc::UNIMPLEMENTED,
                    "only PublishEvent and InvokeBinding are supported",
                );
            }
        };
        match outcome {
            Ok(message) => response(Some(message), grpc::OK, ""),
            Err(refusal @ Refusal::Undeclared(_)) => {
                response(None, grpc::PERMISSION_DENIED, &refusal.to_string())
            }
            Err(refusal @ Refusal::Invalid(_)) => {
                response(None, grpc::INVALID_ARGUMENT, &refusal.to_string())
            }
            Err(refusal @ Refusal::Failed(_)) => response(None, grpc::INTERNAL, &refusal.to_string()),
        }
    }

    async fn publish_event(&self, request: &Bytes, traceparent: Option<String>) -> Result<Bytes, Refusal> {
        let PublishRequest { pubsub_name, topic, data, data_content_type, metadata } = decode(request)?;
        let content_type = Some(data_content_type).filter(|kind| !kind.is_empty());
        self.publish(
            &pubsub_name,
            &topic,
            Sending { data, content_type, operation: None, metadata, traceparent },
        )
        .await?;
        Ok(grpc::encode(&()))
    }

    async fn invoke(&self, request: &Bytes, traceparent: Option<String>) -> Result<Bytes, Refusal> {
        let BindingRequest { name, data, metadata, operation } = decode(request)?;
        let operation = Some(operation).filter(|name| !name.is_empty());
        let answer = self
            .invoke_binding(&name, Sending { data, content_type: None, operation, metadata, traceparent })
            .await?;
        let answer = answer.map_or_else(BindingResponse::default, |answer| {
            let mut metadata = header_texts(&answer);
            metadata.insert("statusCode".into(), answer.status().as_str().into());
            BindingResponse { data: answer.into_body(), metadata }
        });
        Ok(grpc::encode(&answer))
    }
}

fn decode<T: prost::Message + Default>(request: &Bytes) -> Result<T, Refusal> {
    grpc::decode(request)
        .ok_or_else(|| Refusal::Invalid("the request cannot be read; it must not be compressed".into()))
}

fn response(message: Option<Bytes>, status: u16, cause: &str) -> Response {
    const ESCAPED: &percent_encoding::AsciiSet = &CONTROLS.add(b'%');
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", status.into());
    if let Ok(cause) = utf8_percent_encode(cause, ESCAPED).to_string().try_into() {
        trailers.insert("grpc-message", cause);
    }
    let frames = message.map(Frame::data).into_iter().chain([Frame::trailers(trailers)]).map(Ok);
    let head = reply::typed(StatusCode::OK, HeaderValue::from_static(grpc::CONTENT_TYPE), "");
    head.map(|_| Body::new(StreamBody::new(futures_util::stream::iter(frames))))
}
