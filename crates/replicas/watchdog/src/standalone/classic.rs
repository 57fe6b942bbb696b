//! What the classic watchdog does around the start of a program.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use funi_host::Stream;
use funi_proxy::{Failure, Handler, Outcome, Request, Response, body, reply};
use futures_util::future::BoxFuture;
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderMap, Method, StatusCode};

use super::log;
use crate::Fork;
use crate::cgi::title_case;
use crate::fork::BUFFER_LIMIT;

#[derive(Clone, Copy, Debug)]
pub(super) struct Options {
    pub(super) marshal_request: bool,
    pub(super) write_debug: bool,
    pub(super) debug_headers: bool,
}

pub(super) struct Classic {
    pub(super) fork: Fork,
    pub(super) options: Options,
}

impl Handler for Classic {
    fn call(&self, request: Request) -> BoxFuture<'_, Outcome> {
        Box::pin(self.run(request))
    }
}

impl Classic {
    async fn run(&self, mut request: Request) -> Outcome {
        if ![Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE].contains(request.method())
        {
            return Ok(reply::empty(StatusCode::METHOD_NOT_ALLOWED));
        }
        self.show_headers("in", request.headers());
        if self.options.marshal_request {
            let raw = match body::read(std::mem::take(request.body_mut()), BUFFER_LIMIT).await {
                Ok(raw) => BASE64_STANDARD.encode(raw),
                Err(error) => return Ok(reply::unreadable(&error)),
            };
            let marshalled = serde_json::json!({"header": by_name(request.headers()), "body": {"raw": raw}});
            *request.body_mut() = body::full(marshalled.to_string());
        }
        let content_type = request.headers().get(CONTENT_TYPE).cloned().unwrap_or(reply::PLAIN_TEXT);
        let (mut head, mut output) = self.fork.call(request).await?.into_parts();
        head.headers.entry(CONTENT_TYPE).or_insert(content_type);
        if self.options.write_debug {
            let bytes = body::read(output, usize::MAX).await.map_err(Failure::sent)?;
            log::write(Stream::Stdout, &[bytes.strip_suffix(b"\n").unwrap_or(&bytes), b"\n"].concat());
            output = body::full(bytes);
        }
        self.show_headers("out", &head.headers);
        Ok(Response::from_parts(head, output))
    }

    fn show_headers(&self, direction: &str, headers: &HeaderMap) {
        if self.options.debug_headers {
            for (name, values) in by_name(headers) {
                log::write(
                    Stream::Stdout,
                    format!("[{direction}] {name}=[{}]\n", values.join(" ")).as_bytes(),
                );
            }
        }
    }
}

fn by_name(headers: &HeaderMap) -> BTreeMap<String, Vec<String>> {
    let mut named = BTreeMap::<_, Vec<_>>::new();
    for (name, value) in headers.iter().filter(|(name, _)| **name != HOST) {
        named
            .entry(title_case(name))
            .or_default()
            .push(String::from_utf8_lossy(value.as_bytes()).into_owned());
    }
    named
}
