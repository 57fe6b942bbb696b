//! Describes a request in the `Http_*` variables that OpenFaaS's forked programs read.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use funi_proxy::Request;
use http::HeaderName;
use http_body::Body as _;
use percent_encoding::percent_decode_str;

pub(crate) fn variables(request: &Request) -> Vec<(String, OsString)> {
    let headers = request.headers();
    // `Proxy` would become `Http_Proxy`, which HTTP clients take as the proxy to use. Names with an
    // underscore would pass for their twins with a hyphen, which a proxy in front may have vouched for.
    let passes = |name: &&HeaderName| *name != "proxy" && !name.as_str().contains('_');
    let mut variables: Vec<_> = (headers.keys().filter(passes))
        .map(|name| (variable_name(name), OsString::from_vec(headers[name].as_bytes().to_vec())))
        .filter(|(name, _)| !matches!(name.as_str(), "Http_Query" | "Http_Transfer_Encoding"))
        .collect();
    let mut set = |name: &str, value: OsString| variables.push((name.to_owned(), value));

    set("Http_Method", request.method().as_str().into());
    let path: Vec<u8> = percent_decode_str(request.uri().path()).collect();
    // No variable can hold a NUL.
    set("Http_Path", if path.contains(&0) { request.uri().path().into() } else { OsString::from_vec(path) });
    if let Some(query) = request.uri().query().filter(|query| !query.is_empty()) {
        set("Http_Query", query.into());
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

/// `x-my-header` becomes `Http_X_My_Header`.
fn variable_name(header: &HeaderName) -> String {
    let mut name = String::from("Http");
    for word in header.as_str().split('-') {
        let (initial, rest) = word.split_at(word.len().min(1));
        name.push('_');
        name.extend(initial.chars().map(|letter| letter.to_ascii_uppercase()));
        name.push_str(rest);
    }
    name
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
        let request = ["proxy", "query", "method", "x_user"]
            .into_iter()
            .fold(http::Request::get("/"), |request, name| request.header(name, "forged"));
        assert!(variables_of(request).values().all(|value| value != "forged"));
    }
}
