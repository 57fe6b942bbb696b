//! `ctx.send`: hands data to one of the function's outputs, through the platform.
#![expect(unsafe_code, reason = "the interpreter's macros require it")]

use std::collections::BTreeMap;
use std::fmt;

use allocative::Allocative;
use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use funi_proxy::{Address, Handler, Upstream, body};
use http::StatusCode;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use starlark::any::ProvidesStaticType;
use starlark::collections::SmallMap;
use starlark::starlark_simple_value;
use starlark::values::bytes::StarlarkBytes;
use starlark::values::{Heap, NoSerialize, StarlarkPagablePanic, StarlarkValue, Value, starlark_value};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::reply::{self, BODY_LIMIT};

pub(super) struct Outputs {
    /// `HOST:PORT`. A function without outputs has none.
    address: Option<String>,
    token: Option<http::HeaderValue>,
    upstream: OnceCell<Upstream>,
}

impl Outputs {
    pub(super) fn new(environment: &BTreeMap<String, String>) -> Self {
        let address = environment.get("DAPR_HOST").zip(environment.get("DAPR_HTTP_PORT"));
        Self {
            address: address.map(|(host, port)| format!("{host}:{port}")),
            token: environment.get("DAPR_API_TOKEN").and_then(|token| token.try_into().ok()),
            upstream: OnceCell::new(),
        }
    }

    pub(super) fn send(
        &self,
        output: &str,
        data: Value<'_>,
        metadata: &SmallMap<String, String>,
        cancellation: &CancellationToken,
    ) -> anyhow::Result<Option<OutputReply>> {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(metadata.iter().map(|(name, value)| (format!("metadata.{name}"), value)));
        let target =
            format!("/funi/outputs/{}?{}", utf8_percent_encode(output, NON_ALPHANUMERIC), query.finish());
        let (head, content) = if data.is_none() {
            http::Response::default()
        } else {
            reply::with_body(data, "`send` was given")?
        }
        .into_parts();
        let mut request = http::Request::post(target).body(body::full(content))?;
        *request.headers_mut() = head.headers;
        request
            .headers_mut()
            .extend(self.token.clone().map(|token| (http::HeaderName::from_static("dapr-api-token"), token)));

        let address = self
            .address
            .as_ref()
            .with_context(|| format!("`{output}` is not among this function's outputs"))?;
        let exchange = cancellation.run_until_cancelled(self.exchange(address, request));
        let (status, answer) =
            tokio::runtime::Handle::current().block_on(exchange).context("the call was cancelled")??;
        match status {
            StatusCode::NO_CONTENT => Ok(None),
            StatusCode::OK => {
                OutputReply::read(&answer).map(Some).context("the output's reply cannot be read")
            }
            _ => {
                let error: serde_json::Value = serde_json::from_slice(&answer).unwrap_or_default();
                bail!("{}", error["message"].as_str().unwrap_or(String::from_utf8_lossy(&answer).trim_end()))
            }
        }
    }

    async fn exchange(
        &self,
        address: &str,
        request: funi_proxy::Request,
    ) -> anyhow::Result<(StatusCode, Bytes)> {
        let connect = || async {
            let found = tokio::net::lookup_host(address)
                .await?
                .next()
                .with_context(|| format!("{address} has no address"))?;
            anyhow::Ok(Upstream::new(Address::Tcp(found)))
        };
        let response = self.upstream.get_or_try_init(connect).await?.call(request).await;
        let response = response.map_err(|failure| anyhow!("the platform does not answer: {failure}"))?;
        Ok((response.status(), body::read(response.into_body(), BODY_LIMIT).await?))
    }
}

/// The reply of an HTTP output. Its parts read as attributes, and as keys.
#[derive(Debug, ProvidesStaticType, NoSerialize, StarlarkPagablePanic, Allocative)]
#[allocative(skip)]
pub(super) struct OutputReply {
    head: serde_json::Value,
    body: Bytes,
}

starlark_simple_value!(OutputReply);

impl OutputReply {
    fn read(answer: &Bytes) -> Option<Self> {
        let end = answer.iter().position(|&byte| byte == b'\n')?;
        Some(Self { head: serde_json::from_slice(&answer[..end]).ok()?, body: answer.slice(end + 1..) })
    }
}

impl fmt::Display for OutputReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<reply {}>", self.head["status"])
    }
}

#[starlark_value(type = "reply")]
impl<'v> StarlarkValue<'v> for OutputReply {
    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        if name == "body" {
            return Some(
                str::from_utf8(&self.body)
                    .map_or_else(|_| heap.alloc(StarlarkBytes::new(&self.body)), |text| heap.alloc(text)),
            );
        }
        self.head.get(name).map(|part| funi_starlark::from_json(heap, part))
    }

    fn dir_attr(&self) -> Vec<String> {
        ["body", "headers", "status"].map(String::from).into()
    }

    fn at(&self, key: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        let part = key.unpack_str().and_then(|name| self.get_attr(name, heap));
        Ok(part.ok_or_else(|| anyhow!("a reply has `status`, `headers` and `body`, but not {key}"))?)
    }
}
