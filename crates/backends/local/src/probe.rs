//! A replica's HTTP checks, with Kubernetes's meaning of their settings.

use std::time::Duration;

use funi_model::Probe;
use funi_proxy::{Body, Handler};
use tokio::time::{Instant, sleep, sleep_until, timeout};

const PERIOD: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(1);
const FAILURE_THRESHOLD: u32 = 3;

pub(crate) struct Check<'a> {
    pub(crate) handler: &'a dyn Handler,
    pub(crate) probe: &'a Probe,
    /// A check without a path always passes.
    pub(crate) path: Option<&'a str>,
    pub(crate) started: Instant,
}

impl Check<'_> {
    pub(crate) async fn until_passing(&self) {
        self.initial_delay().await;
        // The first success is looked for eagerly, since a call may be waiting for it.
        'again: loop {
            funi_host::until(|| self.passes()).await;
            for _ in 1..self.probe.success_threshold.unwrap_or(1) {
                sleep(self.period()).await;
                if !self.passes().await {
                    continue 'again;
                }
            }
            return;
        }
    }

    pub(crate) async fn until_failing(&self) {
        if self.path.is_none() {
            return std::future::pending().await;
        }
        self.initial_delay().await;
        let mut failures = 0;
        while failures < self.probe.failure_threshold.unwrap_or(FAILURE_THRESHOLD).max(1) {
            sleep(self.period()).await;
            failures = if self.passes().await { 0 } else { failures + 1 };
        }
    }

    async fn initial_delay(&self) {
        if let Some(delay) = self.probe.initial_delay {
            sleep_until(self.started + delay).await;
        }
    }

    fn period(&self) -> Duration {
        self.probe.period.filter(|period| !period.is_zero()).unwrap_or(PERIOD)
    }

    async fn passes(&self) -> bool {
        let Some(path) = self.path else { return true };
        let Ok(request) = http::Request::get(path).body(Body::default()) else { return false };
        let limit = self.probe.timeout.filter(|limit| !limit.is_zero()).unwrap_or(TIMEOUT);
        let reply = timeout(limit, self.handler.call(request)).await;
        matches!(reply, Ok(Ok(reply)) if (200..400).contains(&reply.status().as_u16()))
    }
}
