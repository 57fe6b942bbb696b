//! The `request` that a handler gets. Each part is converted only if the handler reads it.
#![expect(
    unsafe_code,
    clippy::elidable_lifetime_names,
    clippy::unnecessary_wraps,
    reason = "the interpreter's macros require it"
)]

use std::fmt;
use std::sync::{Arc, OnceLock};

use allocative::Allocative;
use anyhow::anyhow;
use bytes::Bytes;
use starlark::any::ProvidesStaticType;
use starlark::collections::SmallMap;
use starlark::environment::{Methods, MethodsBuilder};
use starlark::values::bytes::StarlarkBytes;
use starlark::values::{Heap, NoSerialize, StarlarkPagablePanic, StarlarkValue, Value, starlark_value};
use starlark::{methods_static, starlark_module, starlark_simple_value};

#[derive(Debug, ProvidesStaticType, NoSerialize, StarlarkPagablePanic, Allocative)]
#[allocative(skip)]
pub(super) struct Request {
    http: http::Request<Bytes>,
    /// Set when the handler fails because of what the caller sent.
    pub(super) bad_request: Arc<OnceLock<String>>,
}

starlark_simple_value!(Request);

impl Request {
    pub(super) fn new(http: http::Request<Bytes>) -> Self {
        Self { http, bad_request: Arc::default() }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<request {} {}>", self.http.method(), self.http.uri())
    }
}

methods_static!(METHODS = methods);

#[starlark_value(type = "request")]
impl<'v> StarlarkValue<'v> for Request {
    fn get_methods() -> Option<&'static Methods> {
        Some(METHODS.methods())
    }
}

#[starlark_module]
fn methods(request: &mut MethodsBuilder) {
    #[starlark(attribute)]
    fn method(this: &Request) -> anyhow::Result<String> {
        Ok(this.http.method().to_string())
    }

    #[starlark(attribute)]
    fn path(this: &Request) -> anyhow::Result<String> {
        Ok(percent_encoding::percent_decode_str(this.http.uri().path()).decode_utf8_lossy().into_owned())
    }

    #[starlark(attribute)]
    fn query(this: &Request) -> anyhow::Result<SmallMap<String, String>> {
        let mut query = SmallMap::new();
        for (name, value) in form_urlencoded::parse(this.http.uri().query().unwrap_or_default().as_bytes()) {
            query.entry(name.into_owned()).or_insert_with(|| value.into_owned());
        }
        Ok(query)
    }

    #[starlark(attribute)]
    fn headers(this: &Request) -> anyhow::Result<SmallMap<String, String>> {
        let headers = this.http.headers();
        let joined = |name| {
            let values: Vec<_> =
                headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
            values.join(if name == http::header::COOKIE { "; " } else { ", " })
        };
        Ok(headers.keys().map(|name| (name.to_string(), joined(name))).collect())
    }

    #[starlark(attribute)]
    fn body<'v>(this: &Request, heap: Heap<'v>) -> anyhow::Result<Value<'v>> {
        let body = this.http.body();
        Ok(str::from_utf8(body)
            .map_or_else(|_| heap.alloc(StarlarkBytes::new(body)), |text| heap.alloc(text)))
    }

    fn json<'v>(this: &Request, heap: Heap<'v>) -> anyhow::Result<Value<'v>> {
        let body = this.http.body();
        match serde_json::from_slice::<serde_json::Value>(
            body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body),
        ) {
            Ok(json) => Ok(funi_starlark::from_json(heap, &json)),
            Err(error) => Err(anyhow!(
                this.bad_request.get_or_init(|| format!("the body is not JSON: {error}")).clone()
            )),
        }
    }
}
