//! The watchdog's port: health endpoints, the limit on calls, and the deadline of each.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use funi_proxy::headers::{self, CALL_ID, DURATION_SECONDS};
use funi_proxy::{Deadline, Handler, Peer, Relay, Request, Response, Service, limit_upload, reply};
use http::header::USER_AGENT;
use http::{HeaderValue, Method, StatusCode};
use http_body::Body as _;
use tokio::time::Instant;

use super::config::{Config, Mode};
use super::log::log;
use super::traffic::Traffic;
use crate::ForkMode;

/// The watchdog is healthy while this file exists.
pub(super) fn lock_file() -> PathBuf {
    std::env::temp_dir().join(".lock")
}

pub(super) struct Watchdog {
    pub(super) config: Config,
    pub(super) traffic: Arc<Traffic>,
    handler: Arc<dyn Handler>,
    healthy: AtomicBool,
}

#[funi_proxy::async_trait]
impl Service for Watchdog {
    async fn handle(self: Arc<Self>, request: Request, _: Peer) -> Response {
        let asks_readiness = match request.uri().path() {
            "/_/health" => false,
            "/_/ready" => true,
            _ => return self.call(request).await,
        };
        Box::pin(self.check(request, asks_readiness)).await
    }
}

impl Watchdog {
    pub(super) fn new(config: Config, handler: Arc<dyn Handler>, traffic: Arc<Traffic>) -> Self {
        if !config.suppress_lock {
            // A lock file left by an earlier run would pass the health check too early.
            let _ = std::fs::remove_file(lock_file());
        }
        Self { config, traffic, handler, healthy: AtomicBool::new(false) }
    }

    pub(super) fn set_healthy(&self, healthy: bool) -> io::Result<()> {
        self.healthy.store(healthy, Ordering::Relaxed);
        let lock = lock_file();
        if self.config.suppress_lock {
            return Ok(());
        }
        if !healthy {
            // The function may have removed it, to report that it is sick.
            let _ = std::fs::remove_file(lock);
            return Ok(());
        }
        let written = std::fs::create_dir_all(std::env::temp_dir()).and_then(|()| std::fs::write(&lock, ""));
        written.map_err(|error| {
            io::Error::other(format!(
                "cannot write {}: {error}; suppress_lock=true does without",
                lock.display()
            ))
        })
    }

    async fn check(&self, mut request: Request, asks_readiness: bool) -> Response {
        if request.method() != Method::GET {
            return reply::empty(StatusCode::METHOD_NOT_ALLOWED);
        }
        if !(self.healthy.load(Ordering::Relaxed) && (self.config.suppress_lock || lock_file().exists())) {
            return reply::empty(StatusCode::SERVICE_UNAVAILABLE);
        }
        match &self.config.ready_path {
            _ if !asks_readiness => reply::text(StatusCode::OK, "OK"),
            _ if self.traffic.is_full() => reply::empty(StatusCode::TOO_MANY_REQUESTS),
            None => reply::empty(StatusCode::OK),
            Some(path) => {
                *request.uri_mut() = path.clone();
                self.answer(request, Instant::now()).await.0
            }
        }
    }

    async fn call(&self, mut request: Request) -> Response {
        let mut call = self.traffic.begin_call(request.method());
        if !call.admitted {
            call.status = StatusCode::TOO_MANY_REQUESTS;
            let limit = self.traffic.limit.unwrap_or_default();
            let refusal = format!("Concurrent request limit exceeded. Max concurrent requests: {limit}");
            return internal(reply::error(call.status, refusal), "faas-middleware");
        }
        if let Some(limit) = self.config.read_timeout.filter(|_| !request.body().is_end_stream()) {
            request = request.map(|body| limit_upload(body, call.start + limit));
        }
        let relay = Relay::new(&mut request);
        let entry = self.begin_log(&request);
        let (mut response, deadline) = self.answer(request, call.start).await;
        let duration = call.start.elapsed();
        response.headers_mut().insert(DURATION_SECONDS, headers::seconds(duration));
        if let Some(entry) = entry {
            self.end_log(&entry, &response, duration);
        }
        call.status = response.status();
        relay.reply(response, deadline, call)
    }

    async fn answer(&self, request: Request, start: Instant) -> (Response, Deadline) {
        let (limit, setting) = self.limit(&request);
        let deadline = Deadline::LastByte(start + limit);
        let (status, cause) = match deadline.call(self.handler.as_ref(), request).await {
            Some(Ok(response)) => return (response, deadline),
            Some(Err(failure)) if failure.is_upload_error() => {
                (StatusCode::BAD_REQUEST, format!("the request broke off: {failure}"))
            }
            Some(Err(failure)) => {
                (StatusCode::INTERNAL_SERVER_ERROR, format!("the function did not answer: {failure}"))
            }
            None => match (&self.config.mode, setting) {
                (Mode::Fork(ForkMode::Classic { .. }), Setting::Exec) => {
                    (StatusCode::REQUEST_TIMEOUT, "Killed process.".to_owned())
                }
                (Mode::Fork(ForkMode::Serializing), Setting::Exec) => {
                    (StatusCode::INTERNAL_SERVER_ERROR, "signal: killed".to_owned())
                }
                _ => (
                    StatusCode::GATEWAY_TIMEOUT,
                    format!("the function did not answer within {limit:?} ({})", setting.name()),
                ),
            },
        };
        log!("error: {cause}");
        (internal(reply::error(status, cause), "of-watchdog"), Deadline::Never)
    }

    /// The shortest limit that applies, and the setting that it comes from.
    fn limit(&self, request: &Request) -> (Duration, Setting) {
        let is_stream =
            matches!(self.config.mode, Mode::Http(_)) && headers::accepts_stream(request.headers());
        let asked = (request.headers().get("x-timeout"))
            .and_then(|value| value.to_str().ok())
            .and_then(|text| funi_model::parse_duration(text).ok())
            .filter(|limit| !limit.is_zero());
        let write = (self.config.write_timeout, Setting::Write);
        let others =
            [(self.config.exec_timeout.filter(|_| !is_stream), Setting::Exec), (asked, Setting::Header)];
        let others = others.into_iter().filter_map(|(limit, setting)| Some((limit?, setting)));
        others.chain([write]).min_by_key(|(limit, _)| *limit).unwrap_or(write)
    }

    fn begin_log(&self, request: &Request) -> Option<LogEntry> {
        if request.headers().get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"kube-probe"))
        {
            return None;
        }
        if self.config.classic_log {
            log!("Forking fprocess.");
        }
        let call_id = self.config.log_call_id.then(|| {
            format!(" [{}]", request.headers().get(CALL_ID).and_then(|id| id.to_str().ok()).unwrap_or("none"))
        });
        Some(LogEntry {
            method: request.method().clone(),
            uri: request.uri().clone(),
            call_id: call_id.unwrap_or_default(),
        })
    }

    fn end_log(&self, LogEntry { method, uri, call_id }: &LogEntry, response: &Response, duration: Duration) {
        let (seconds, micros) = (duration.as_secs(), duration.subsec_micros());
        let status = response.status();
        match response.body().size_hint().exact() {
            Some(length) if self.config.classic_log && status.is_success() => {
                log!("Wrote {length} Bytes - Duration: {seconds}.{micros:06}s{call_id}");
            }
            Some(length) => log!(
                "{method} {uri} - {status} - ContentLength: {length}B ({seconds}.{:04}s){call_id}",
                micros / 100
            ),
            None => log!("{method} {uri} - {status} - streaming ({seconds}.{:04}s){call_id}", micros / 100),
        }
    }
}

/// Where a call's timeout comes from.
#[derive(Clone, Copy)]
enum Setting {
    Exec,
    Write,
    Header,
}

impl Setting {
    fn name(self) -> &'static str {
        match self {
            Self::Exec => "exec_timeout",
            Self::Write => "write_timeout",
            Self::Header => "X-Timeout",
        }
    }
}

struct LogEntry {
    method: Method,
    uri: http::Uri,
    call_id: String,
}

fn internal(mut response: Response, source: &'static str) -> Response {
    response.headers_mut().insert(reply::INTERNAL, HeaderValue::from_static(source));
    response
}
