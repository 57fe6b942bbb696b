//! Hands one event to a function, in the protocol that the function speaks.

mod dapr;
mod plain;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use funi_gateway::{Route, Stamp};
use funi_model::{Channel, Component, Delivery, Setting};
use funi_proxy::Peer;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

pub(crate) use self::dapr::Subscriptions;
use crate::call::{self, RETRY, Reply};
use crate::cloud_event::CloudEvent;
use crate::event::Event;
use crate::retry::AttemptError;

/// The timeout of a function that sets none. An event that hangs holds up those behind it.
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(5);

/// One attempt at one event.
pub(crate) struct Attempt<'a> {
    route: &'a Arc<Route>,
    input: &'a Channel,
    component: &'a Component,
    event: &'a Event,
    number: u32,
}

/// Makes attempt `number` at an event. Returns the function's reply if it took the event.
pub(crate) async fn offer(
    route: &Arc<Route>,
    subscriptions: &Subscriptions,
    event: &Event,
    number: u32,
) -> Result<Reply, AttemptError> {
    let function = route.function();
    let wired = function.workload.events.as_ref().and_then(|events| {
        let input = events.inputs.iter().find(|input| input.name == event.input)?;
        Some((events.delivery, input, events.components.get(&input.component)?))
    });
    let (delivery, input, component) =
        wired.ok_or_else(|| AttemptError::Unavailable(format!("it has no input `{}`", event.input)))?;
    let attempt = Attempt { route, input, component, event, number };
    match delivery {
        Delivery::Http => attempt.post().await,
        Delivery::DaprHttp => Box::pin(attempt.dapr_http(subscriptions)).await,
        Delivery::DaprGrpc => Box::pin(attempt.dapr_grpc(subscriptions)).await,
    }
}

impl Attempt<'_> {
    fn is_pubsub(&self) -> bool {
        self.component.kind.starts_with("pubsub.")
    }

    /// Bindings carry no envelopes, and neither does an input that says `rawPayload`.
    fn cloud_event(&self, is_raw: bool) -> CloudEvent {
        let in_component = self.component.metadata.get("rawPayload").and_then(Setting::text);
        let is_raw = is_raw
            || self.input.metadata.get("rawPayload").map(String::as_str).or(in_component) == Some("true");
        let message = &self.event.message;
        let mut event = CloudEvent::of_message(message, self.is_pubsub() && !is_raw);
        let (kind, pubsub) = if self.is_pubsub() {
            ("com.dapr.event.sent", &*self.input.component)
        } else {
            (&*self.component.kind, "")
        };
        // A function routes by `topic` and `pubsubname`, and a producer may have filled them with names of its own.
        event.attributes.retain(|name, _| name != "topic" && name != "pubsubname");
        event.complete([
            ("id", message.id.as_str()),
            ("source", &self.input.component),
            ("type", kind),
            ("topic", self.input.topic.as_ref().unwrap_or(&message.topic)),
            ("pubsubname", pubsub),
            ("datacontenttype", if is_raw { "application/octet-stream" } else { "" }),
        ]);
        event
    }

    /// Builds a POST with the message's metadata as headers, except for headers that would change how the call is made.
    fn request(&self, target: Uri, content_type: &str, body: Bytes) -> http::Request<Bytes> {
        const RESERVED: [&str; 8] =
            ["ce_", "ce-", "content-", "connection", "host", "grpc-", "x-forwarded-", "x-timeout"];
        let mut request = http::Request::new(body);
        (*request.method_mut(), *request.uri_mut()) = (Method::POST, target);
        for (name, value) in self.event.metadata().take(MOST_HEADERS) {
            if !RESERVED.iter().any(|prefix| name.to_ascii_lowercase().starts_with(prefix)) {
                set_header(request.headers_mut(), &name, &value);
            }
        }
        request.headers_mut().extend(HeaderValue::try_from(content_type).map(|value| (CONTENT_TYPE, value)));
        request.headers_mut().insert(RETRY, self.number.into());
        set_header(request.headers_mut(), "funi-input", &self.input.name);
        request
    }

    async fn call(&self, mut request: http::Request<Bytes>) -> Result<Reply, AttemptError> {
        Stamp::request(request.headers_mut(), Peer(None));
        call::call(self.route, request, DEFAULT_TIMEOUT, MOST_REPLY).await.map_err(|refusal| {
            if refusal.was_sent() {
                AttemptError::failed(format!("it {refusal}"))
            } else {
                AttemptError::Unavailable(format!("it {refusal}"))
            }
        })
    }
}

/// Many servers refuse a request with more than about a hundred headers.
const MOST_HEADERS: usize = 40;
/// This many bytes of a reply are kept to interpret it. The rest is dropped.
const MOST_REPLY: usize = 1 << 20;

/// Percent-encodes what a header cannot hold, as CloudEvents asks. A header with an invalid name is left out.
fn set_header(headers: &mut HeaderMap, name: &str, value: &str) {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'"');
    if let (Ok(name), Ok(value)) =
        (HeaderName::try_from(name), utf8_percent_encode(value, ESCAPED).to_string().try_into())
    {
        headers.insert(name, value);
    }
}

fn pass_on_trace(event: &CloudEvent, headers: &mut HeaderMap) {
    for name in ["traceparent", "tracestate"].into_iter().filter(|name| !event.text(name).is_empty()) {
        set_header(headers, name, event.text(name));
    }
}
