//! What becomes of a call after one try.

use std::time::Duration;

use funi_backend::Verdict;
use funi_model::Retry;
use funi_proxy::reply::INTERNAL;
use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;

use crate::protocol::Setback;

/// A function must not be able to park a call for ever.
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(24);

/// `attempt` counts from 1. A reply that is no failure of the function or the platform ends the call, a 4xx
/// too: it is the function's answer.
pub(crate) fn judge(
    policy: &Retry,
    attempt: u32,
    status: StatusCode,
    headers: &HeaderMap,
    now: Timestamp,
) -> Verdict {
    let is_retried =
        policy.codes.contains(&status.as_u16()) || (status.as_u16() >= 400 && headers.contains_key(INTERNAL));
    if is_retried && attempt < policy.attempts {
        Verdict::RetryAfter(wait(policy, attempt, status, headers, now))
    } else if is_retried || status.is_server_error() {
        Verdict::Dead(status.to_string())
    } else {
        Verdict::Done
    }
}

/// An event is done only once the function has taken it.
pub(crate) fn judge_event(policy: &Retry, attempt: u32, outcome: Result<(), Setback>) -> Verdict {
    let (status, cause, headers) = match outcome {
        Ok(()) => return Verdict::Done,
        Err(Setback::Dropped(cause)) => return Verdict::Dead(cause),
        Err(Setback::Unavailable(cause)) => (StatusCode::BAD_GATEWAY, cause, Box::default()),
        Err(Setback::Failed(status, cause, headers)) => (status, cause, headers),
    };
    if attempt >= policy.attempts {
        return Verdict::Dead(cause);
    }
    // Spread out, or those that failed with a message that crashes its replica would share its every try.
    Verdict::RetryAfter(
        wait(policy, attempt, status, &headers, Timestamp::now()).mul_f64(1.0 + fastrand::f64() / 2.0),
    )
}

fn wait(policy: &Retry, attempt: u32, status: StatusCode, headers: &HeaderMap, now: Timestamp) -> Duration {
    let doubled = policy.min_wait.saturating_mul(2_u32.saturating_pow(attempt - 1)).min(policy.max_wait);
    let asked = retry_after(headers, now).filter(|_| matches!(status.as_u16(), 429 | 503));
    asked.unwrap_or(doubled).max(policy.min_wait)
}

fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let wait = text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
        Some(date.duration_since(now).try_into().unwrap_or_default())
    });
    Some(wait?.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(attempt: u32, status: u16, headers: &[(&'static str, &'static str)]) -> Verdict {
        let headers =
            headers.iter().map(|&(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        judge(&Retry::default(), attempt, status.try_into().unwrap(), &headers, Timestamp::UNIX_EPOCH)
    }

    fn after(seconds: u64) -> Verdict {
        Verdict::RetryAfter(Duration::from_secs(seconds))
    }

    #[test]
    fn waits_double_up_to_the_longest_and_the_last_failure_is_dead() {
        assert_eq!(
            [1, 2, 4, 5, 9].map(|attempt| verdict(attempt, 500, &[])),
            [10, 20, 80, 120, 120].map(after)
        );
        assert_eq!(verdict(10, 429, &[]), Verdict::Dead("429 Too Many Requests".into()));
    }

    #[test]
    fn only_listed_codes_and_the_platforms_own_errors_are_retried() {
        assert_eq!([200, 302, 400, 404].map(|status| verdict(1, status, &[])), [const { Verdict::Done }; 4]);
        assert_eq!(verdict(1, 503, &[]), Verdict::Dead("503 Service Unavailable".into()));
        assert_eq!(verdict(1, 503, &[("x-openfaas-internal", "proxy")]), after(10));
    }

    #[test]
    fn retry_after_replaces_the_wait_but_not_below_the_shortest() {
        for (value, seconds) in [
            ("600", 600),
            ("1", 10),
            ("Thu, 01 Jan 1970 00:05:00 GMT", 300),
            ("soon", 40),
            ("99999999999", 86_400),
        ] {
            assert_eq!(verdict(3, 429, &[("retry-after", value)]), after(seconds), "{value}");
        }
        assert_eq!(verdict(3, 500, &[("retry-after", "600")]), after(40));
    }
}
