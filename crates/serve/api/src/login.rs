//! Who may use the REST API.

use base64::prelude::{BASE64_STANDARD, Engine};
use funi_proxy::{Response, reply};
use http::header::{AUTHORIZATION, ORIGIN, USER_AGENT, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, StatusCode};
use subtle::ConstantTimeEq;

const SITE: &str = "sec-fetch-site";

/// The API's credentials: `USER:PASSWORD` in Base64, as Basic authentication sends it.
#[derive(Clone)]
pub struct Login(String);

impl Login {
    pub fn new(user: &str, password: &str) -> Self {
        Self(BASE64_STANDARD.encode(format!("{user}:{password}")))
    }

    pub(crate) fn is_given(&self, headers: &HeaderMap) -> bool {
        let matches = |value: &HeaderValue| {
            let parts = value.as_bytes().split_at_checked("Basic ".len());
            parts.is_some_and(|(scheme, token)| {
                scheme.eq_ignore_ascii_case(b"Basic ") && token.ct_eq(self.0.as_bytes()).into()
            })
        };
        headers.get_all(AUTHORIZATION).iter().any(matches)
    }

    /// A page that a function serves has the API's own origin, so a browser would add saved credentials to its
    /// requests. A browser is therefore never asked for credentials, and requests from pages are refused.
    pub(crate) fn refusal(&self, headers: &HeaderMap) -> Option<Response> {
        let is_from_page =
            headers.contains_key(ORIGIN) || headers.get(SITE).is_some_and(|site| site != "none");
        self.check(headers, is_from_page)
    }

    /// The check on the dashboard's port. Another origin's page cannot set `Authorization` without a preflight, which
    /// fails, so `Sec-Fetch-Site` is only a second line of defence.
    pub(crate) fn refusal_for_own_page(&self, headers: &HeaderMap) -> Option<Response> {
        self.check(headers, headers.get(SITE).is_some_and(|site| site != "same-origin"))
    }

    fn check(&self, headers: &HeaderMap, is_from_foreign_page: bool) -> Option<Response> {
        if is_from_foreign_page {
            return Some(reply::error(StatusCode::FORBIDDEN, "web pages may not use the API"));
        }
        if self.is_given(headers) {
            return None;
        }
        let mut response =
            reply::error(StatusCode::UNAUTHORIZED, "the user name or password is missing or wrong");
        if !headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"Mozilla/")) {
            response
                .headers_mut()
                .insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"Restricted\""));
        }
        Some(response)
    }
}
