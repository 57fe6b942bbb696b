//! Turns what a handler returns into a reply.
#![expect(unsafe_code, clippy::elidable_lifetime_names, reason = "the interpreter's macros require it")]

use std::fmt;

use allocative::Allocative;
use anyhow::{Context, bail};
use bytes::Bytes;
use funi_proxy::reply::PLAIN_TEXT;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderName, HeaderValue, StatusCode};
use starlark::any::ProvidesStaticType;
use starlark::collections::SmallMap;
use starlark::environment::GlobalsBuilder;
use starlark::values::bytes::StarlarkBytes;
use starlark::values::list::ListRef;
use starlark::values::{NoSerialize, StarlarkPagablePanic, StarlarkValue, Value, ValueLike, starlark_value};
use starlark::{starlark_module, starlark_simple_value};

/// The largest body that a handler can get, in a request or as the reply of an output.
pub(super) const BODY_LIMIT: usize = 64 << 20;

#[derive(Clone, Debug, ProvidesStaticType, NoSerialize, StarlarkPagablePanic, Allocative)]
#[allocative(skip)]
struct Reply(http::Response<Bytes>);

starlark_simple_value!(Reply);

#[starlark_value(type = "response")]
impl<'v> StarlarkValue<'v> for Reply {}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<response {}>", self.0.status())
    }
}

pub(super) fn of(returned: Value<'_>) -> anyhow::Result<funi_proxy::Response> {
    let reply = match returned.downcast_ref::<Reply>() {
        Some(Reply(reply)) => reply.clone(),
        None if returned.is_none() => return Ok(funi_proxy::reply::empty(StatusCode::NO_CONTENT)),
        None => with_body(returned, "`handle` returned")?,
    };
    Ok(reply.map(funi_proxy::body::full))
}

pub(super) fn with_body(body: Value<'_>, source: &str) -> anyhow::Result<http::Response<Bytes>> {
    let (content_type, content) = if let Some(text) = body.unpack_str() {
        (PLAIN_TEXT, text.as_bytes().to_vec())
    } else if let Some(bytes) = body.downcast_ref::<StarlarkBytes>() {
        (HeaderValue::from_static("application/octet-stream"), bytes.as_bytes().to_vec())
    } else if matches!(body.get_type(), "dict" | "list" | "tuple") {
        (HeaderValue::from_static("application/json"), serde_json::to_vec(&funi_starlark::to_json(body)?)?)
    } else {
        bail!(
            "{source} a value of type {}; a reply is a string, bytes, a dict, a list or None",
            body.get_type()
        );
    };
    let mut reply = http::Response::new(content.into());
    reply.headers_mut().insert(CONTENT_TYPE, content_type);
    Ok(reply)
}

#[starlark_module]
pub(super) fn functions(globals: &mut GlobalsBuilder) {
    fn response<'v>(
        body: Option<Value<'v>>,
        #[starlark(default = 200)] status: i32,
        headers: Option<SmallMap<&'v str, Value<'v>>>,
    ) -> anyhow::Result<Reply> {
        let body = body.filter(|body| !body.is_none()).map(|body| with_body(body, "`response` was given"));
        let mut reply = body.transpose()?.unwrap_or_default();
        let code = u16::try_from(status).ok().filter(|code| (200..600).contains(code));
        *reply.status_mut() =
            code.with_context(|| format!("status {status} is not from 200 to 599"))?.try_into()?;
        for (name, value) in headers.unwrap_or_default() {
            let name = HeaderName::try_from(name)
                .ok()
                .with_context(|| format!("{name:?} is not a header's name"))?;
            // The body decides these.
            if name == CONTENT_LENGTH || name == TRANSFER_ENCODING {
                continue;
            }
            reply.headers_mut().remove(&name);
            for value in ListRef::from_value(value).map_or(&[value][..], |list| list.content()) {
                let text = HeaderValue::try_from(value.to_str()).ok();
                reply
                    .headers_mut()
                    .append(&name, text.with_context(|| format!("{value} cannot stand in a header"))?);
            }
        }
        Ok(Reply(reply))
    }
}
