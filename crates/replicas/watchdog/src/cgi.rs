//! Describes a request in the `Http_*` variables that OpenFaaS's forked programs read.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use funi_proxy::{Request, target};
use http::HeaderName;
use http_body::Body as _;
use percent_encoding::percent_decode_str;

pub(crate) fn variables(request: &Request) -> Vec<(String, OsString)> {
    let headers = request.headers();
    // `Proxy` would become `Http_Proxy`, which HTTP clients take as the proxy to use. The others could
    // imitate variables that are not always set below.
    let passes = |name: &&HeaderName| !matches!(name.as_str(), "proxy" | "query" | "transfer-encoding");
    let mut variables: Vec<_> = (headers.keys().filter(passes))
        .map(|name| {
            (
                format!("Http_{}", title_case(name).replace('-', "_")),
                OsString::from_vec(headers[name].as_bytes().to_vec()),
            )
        })
        .collect();
    let mut set = |name: &str, value: OsString| variables.push((name.to_owned(), value));

    set("Http_Method", request.method().as_str().into());
    let path: Vec<u8> = percent_decode_str(request.uri().path()).collect();
    // No environment variable can hold a NUL.
    set("Http_Path", if path.contains(&0) { request.uri().path().into() } else { OsString::from_vec(path) });
    let target = target::as_sent(request.uri(), request.extensions());
    if let Some(query) = target.splitn(2, |&byte| byte == b'?').nth(1).filter(|query| !query.is_empty()) {
        set("Http_Query", OsString::from_vec(query.to_vec()));
    }
    let length = request.body().size_hint().exact();
    if length.is_none() {
        set("Http_Transfer_Encoding", "chunked".into());
    }
    let length = length.map_or_else(|| "-1".to_owned(), |length| length.to_string());
    set("Http_ContentLength", (&length).into());
    set("Http_Content_Length", length.into());
    variables
}

/// `x-my-header` becomes `X-My-Header`.
pub(crate) fn title_case(header: &HeaderName) -> String {
    let mut starts_word = true;
    let recase = |letter: char| {
        if std::mem::replace(&mut starts_word, letter == '-') { letter.to_ascii_uppercase() } else { letter }
    };
    header.as_str().chars().map(recase).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn variables_of(request: http::request::Builder) -> BTreeMap<String, OsString> {
        variables(&request.body(funi_proxy::body::full("hello")).unwrap()).into_iter().collect()
    }

    #[test]
    fn a_request_is_described_as_the_watchdogs_do() {
        let request =
            http::Request::put("/a%20b?x=%20").header("x-my-hdr", "first").header("x-my-hdr", "second");
        let variables = variables_of(request);
        assert_eq!(variables["Http_X_My_Hdr"], "first");
        assert_eq!(variables["Http_Method"], "PUT");
        assert_eq!(variables["Http_Path"], "/a b");
        assert_eq!(variables["Http_Query"], "x=%20");
        assert_eq!(variables["Http_Content_Length"], "5");
    }

    #[test]
    fn headers_cannot_pass_for_other_variables() {
        let request = ["proxy", "query", "method", "path"]
            .into_iter()
            .fold(http::Request::get("/"), |request, name| request.header(name, "forged"));
        assert!(variables_of(request).values().all(|value| value != "forged"));
    }
}
