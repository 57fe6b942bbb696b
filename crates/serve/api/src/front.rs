//! The gateway's port: sends each request to a function, to its queue or to the API.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use funi_gateway::{Route, Target};
use funi_proxy::{Peer, Request, Response, Service, on_main_runtime, reply};
use http::header::{ALLOW, AUTHORIZATION, CONNECTION};
use http::{HeaderValue, Method, StatusCode};

use crate::{Api, Hosts, Login, dashboard_link};

#[derive(Clone)]
pub struct Front {
    pub api: Arc<Api>,
    pub login: Login,
    pub hosts: Hosts,
    pub dashboard: Option<SocketAddr>,
    /// Once set, each reply asks its caller to use a new connection, which another gateway will get. Closing
    /// idle connections instead would race with the callers' next requests.
    pub is_leaving: Arc<AtomicBool>,
}

#[funi_proxy::async_trait]
impl Service for Front {
    async fn handle(self: Arc<Self>, mut request: Request, peer: Peer) -> Response {
        if let Some(refusal) = self.hosts.refusal(request.headers()) {
            return refusal;
        }
        let mut response = match self.route(&mut request, "/function/") {
            Some(Ok(route)) => route.serve(request, peer).await,
            Some(Err(refusal)) => *refusal,
            // Boxed, so that this large future is not part of every function call's.
            None => Box::pin(Arc::clone(&self).other(request, peer)).await,
        };
        if self.is_leaving.load(Ordering::Relaxed) {
            response.headers_mut().entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
        }
        response
    }

    fn uses_connection_threads(&self) -> bool {
        true
    }
}

impl Front {
    /// If the URL begins with `prefix`, finds its function and makes the request one for that function.
    fn route(&self, request: &mut Request, prefix: &str) -> Option<Result<Arc<Route>, Box<Response>>> {
        let uri = request.uri().clone();
        let target = Target::parse(&uri, prefix)?;
        let Some(route) = self.api.gateway.find(target.name) else {
            return Some(Err(unknown(target.name).into()));
        };
        if !is_forwarded(request.method()) {
            return Some(Err(not_allowed("GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS").into()));
        }
        target.apply(request);
        // Some clients send the API's credentials with every request, and no function may learn them.
        if self.login.is_given(request.headers()) {
            request.headers_mut().remove(AUTHORIZATION);
        }
        Some(Ok(route))
    }

    async fn other(self: Arc<Self>, mut request: Request, peer: Peer) -> Response {
        if let Some(call) = request.uri().path().strip_prefix("/async-function/") {
            match *request.method() {
                Method::POST => {}
                Method::DELETE => return self.api.dispatcher.cancel(&String::from(call)).await,
                _ => return not_allowed("POST, DELETE"),
            }
        }
        match self.route(&mut request, "/async-function/") {
            Some(Ok(route)) => return self.api.dispatcher.accept(&route, request, peer).await,
            Some(Err(refusal)) => return *refusal,
            None => {}
        }
        let is_open = match request.uri().path() {
            "/healthz" => return reply::text(StatusCode::OK, "OK\n"),
            "/" | "/ui" | "/ui/" => return dashboard_link::redirect(self.dashboard, request.headers()),
            "/metrics" => matches!(self.hosts, Hosts::Loopback(_)),
            path if path.starts_with("/system/") => false,
            _ => {
                return reply::error(
                    StatusCode::NOT_FOUND,
                    "there is nothing here; functions are at /function/NAME",
                );
            }
        };
        match self.login.refusal(request.headers()).filter(|_| !is_open) {
            Some(refusal) => refusal,
            None => on_main_runtime(Box::pin(async move { self.api.answer(request).await })).await,
        }
    }
}

fn unknown(name: &str) -> Response {
    let mut response = reply::error(StatusCode::NOT_FOUND, format_args!("there is no function {name}"));
    response.headers_mut().insert(reply::INTERNAL, HeaderValue::from_static("proxy"));
    response
}

fn not_allowed(allowed: &'static str) -> Response {
    let mut response =
        reply::error(StatusCode::METHOD_NOT_ALLOWED, format_args!("the methods here are {allowed}"));
    response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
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
