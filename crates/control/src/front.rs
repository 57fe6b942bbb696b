//! The front door: sends each request to a function, or answers it.

use std::sync::Arc;

use funi_gateway::{Gateway, Target};
use funi_proxy::{Peer, Request, Response, Service, reply};
use http::header::{ALLOW, HOST};
use http::{HeaderValue, Method, StatusCode};

use crate::{Hosts, metrics};

pub struct Front {
    pub gateway: Arc<Gateway>,
    pub hosts: Hosts,
}

#[funi_proxy::async_trait]
impl Service for Front {
    async fn handle(self: Arc<Self>, mut request: Request, peer: Peer) -> Response {
        if !self.hosts.allow(request.headers().get(HOST)) {
            return reply::error(
                StatusCode::FORBIDDEN,
                "this Host is not served; allow it with --allow-host",
            );
        }
        let Some(target) = Target::parse(request.uri(), "/function/") else { return self.own_page(&request) };
        let Some(route) = self.gateway.find(target.name) else { return unknown(target.name) };
        if !is_forwarded(request.method()) {
            let mut response =
                reply::error(StatusCode::METHOD_NOT_ALLOWED, "functions do not take this method");
            response
                .headers_mut()
                .insert(ALLOW, HeaderValue::from_static("GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS"));
            return response;
        }
        *request.uri_mut() = target.uri();
        route.serve(request, peer).await
    }
}

impl Front {
    fn own_page(&self, request: &Request) -> Response {
        match request.uri().path() {
            "/healthz" => reply::text(StatusCode::OK, "OK\n"),
            "/metrics" if matches!(self.hosts, Hosts::Loopback(_)) => {
                let functions: Vec<_> = self.gateway.routes().iter().map(|route| route.status()).collect();
                metrics::page(&functions).into_response()
            }
            _ => {
                reply::error(StatusCode::NOT_FOUND, "there is nothing here; functions are at /function/NAME")
            }
        }
    }
}

fn unknown(name: &str) -> Response {
    let mut response = reply::error(StatusCode::NOT_FOUND, format_args!("there is no function {name}"));
    response.headers_mut().insert(reply::INTERNAL, HeaderValue::from_static("proxy"));
    response
}

fn is_forwarded(method: &Method) -> bool {
    matches!(
        *method,
        Method::GET
            | Method::HEAD
            | Method::POST
            | Method::PUT
            | Method::PATCH
            | Method::DELETE
            | Method::OPTIONS
    )
}
