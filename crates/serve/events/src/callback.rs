//! Posts a call's last reply to the URL that its caller named.

use std::time::Duration;

use bytes::Bytes;
use funi_backend::QueuedCall;
use funi_gateway::{START_TIME, Target};
use funi_outbound::reqwest::Url;
use funi_outbound::{Guarded, Reach};
use funi_proxy::headers::CALL_ID;
use funi_proxy::{Peer, body};
use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri};
use http_body_util::BodyExt;

use crate::Dispatcher;
use crate::delivery::{RETRY, RETRY_MAX, Reply};

pub(crate) const CALLBACK_URL: HeaderName = HeaderName::from_static("x-callback-url");

const TIMEOUT: Duration = Duration::from_secs(30);
/// Before the second and the third try.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];

pub struct CallbackRules {
    pub reach: Reach,
    /// Each `HOST:PORT` that means this gateway. Its functions are called without the network.
    pub own_addresses: Vec<String>,
}

pub(crate) struct Callbacks {
    client: Guarded,
    own_addresses: Vec<String>,
}

pub(crate) enum Destination {
    Own { uri: Uri, is_async: bool },
    Foreign(Url),
}

impl Callbacks {
    pub(crate) fn new(rules: CallbackRules) -> Self {
        Self { client: Guarded::new(rules.reach, TIMEOUT), own_addresses: rules.own_addresses }
    }

    /// The error says why the URL is refused.
    pub(crate) fn destination(&self, request: &HeaderMap) -> Result<Option<Destination>, String> {
        let Some(text) = request.get(CALLBACK_URL).filter(|text| !text.is_empty()) else { return Ok(None) };
        let url = Url::parse(&String::from_utf8_lossy(text.as_bytes()))
            .map_err(|error| format!("it is no URL: {error}"))?;
        let address = format!(
            "{}:{}",
            url.host_str().unwrap_or_default(),
            url.port_or_known_default().unwrap_or_default()
        );
        // A caller's own name for the gateway is as good as any: it only ever leads to a function.
        let is_called_so =
            request.get(HOST).or(request.get("x-forwarded-host")).is_some_and(|host| *host == *address);
        let is_async = url.path().starts_with("/async-function/");
        if url.scheme() == "http"
            && (is_async || url.path().starts_with("/function/"))
            && (is_called_so || self.own_addresses.contains(&address))
            && let Ok(uri) = url.as_str().parse()
        {
            return Ok(Some(Destination::Own { uri, is_async }));
        }
        self.client.check(&url).map_err(|error| error.to_string())?;
        Ok(Some(Destination::Foreign(url)))
    }
}

impl Dispatcher {
    pub(crate) async fn call_back(&self, call: &QueuedCall, request: &HeaderMap, reply: Reply) {
        let (head, content) = reply.into_parts();
        let headers = headers(call, request, head.status, head.headers);
        let mut pauses = PAUSES.into_iter();
        let cause = loop {
            let outcome = match self.callbacks.destination(request) {
                Ok(Some(destination)) => self.post(destination, headers.clone(), content.clone()).await,
                Ok(None) => return,
                Err(cause) => break cause,
            };
            let cause = match outcome {
                Ok(status) if status.is_success() => return,
                Ok(status) if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                    status.to_string()
                }
                Ok(status) => break status.to_string(),
                Err(cause) => cause,
            };
            let Some(pause) = pauses.next() else { break cause };
            tokio::time::sleep(pause).await;
        };
        // The URL is left out, since it may hold a token.
        tracing::warn!(function = %call.function, "the callback of async call {} failed: {cause}", call.id);
    }

    async fn post(
        &self,
        destination: Destination,
        headers: HeaderMap,
        content: Bytes,
    ) -> Result<StatusCode, String> {
        let (uri, is_async) = match destination {
            Destination::Own { uri, is_async } => (uri, is_async),
            Destination::Foreign(url) => {
                let response = self.callbacks.client.send(Method::POST, url, headers, content).await;
                return response.map(|response| response.status()).map_err(|error| error.to_string());
            }
        };
        let target = Target::parse(&uri, if is_async { "/async-function/" } else { "/function/" });
        let Some((route, target)) = target.and_then(|target| Some((self.gateway.find(target.name)?, target)))
        else {
            return Ok(StatusCode::NOT_FOUND);
        };
        let mut request = funi_proxy::Request::new(body::full(content));
        (*request.method_mut(), *request.headers_mut()) = (Method::POST, headers);
        request
            .headers_mut()
            .extend(uri.authority().and_then(|host| Some((HOST, host.as_str().try_into().ok()?))));
        target.apply(&mut request);
        let mut response = if is_async {
            self.accept(&route, request, Peer(None)).await
        } else {
            route.serve(request, Peer(None)).await
        };
        // Leaving before the reply's end would cancel the function.
        let _ =
            tokio::time::timeout(TIMEOUT, async { while let Some(Ok(_)) = response.frame().await {} }).await;
        Ok(response.status())
    }
}

/// The reply's own headers, and what tells the receiver which call it belongs to.
fn headers(call: &QueuedCall, request: &HeaderMap, status: StatusCode, mut headers: HeaderMap) -> HeaderMap {
    for name in [CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING, UPGRADE] {
        headers.remove(name);
    }
    let trace = ["traceparent", "tracestate", "baggage"].map(HeaderName::from_static);
    for name in [CALL_ID, START_TIME, RETRY, RETRY_MAX].into_iter().chain(trace) {
        headers.extend(request.get(&name).map(|value| (name, value.clone())));
    }
    headers.extend(
        HeaderValue::try_from(call.function.to_string())
            .map(|name| (HeaderName::from_static("x-function-name"), name)),
    );
    headers.insert("x-function-status", status.as_u16().into());
    headers
}
