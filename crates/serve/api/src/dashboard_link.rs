//! Leads from the gateway's `/ui/` to the dashboard's own port.

use std::net::SocketAddr;

use funi_proxy::{Response, reply};
use http::header::{HOST, LOCATION};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, StatusCode};

pub(crate) fn redirect(dashboard: Option<SocketAddr>, headers: &HeaderMap) -> Response {
    let Some(address) = dashboard else {
        return reply::error(StatusCode::NOT_FOUND, "the dashboard is off; --dashboard gives it an address");
    };
    let asked = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let url = match asked.filter(|_| address.ip().is_unspecified()) {
        Some(asked) => format!("http://{}:{}/", asked.host(), address.port()),
        None => format!("http://{address}/"),
    };
    let mut response = reply::text(StatusCode::FOUND, format!("The dashboard is at {url}\n"));
    response.headers_mut().extend(HeaderValue::try_from(url).ok().map(|url| (LOCATION, url)));
    response
}
