//! OpenFaaS's headers that both the gateway and the watchdog know.

use std::time::Duration;

use http::header::ACCEPT;
use http::{HeaderMap, HeaderName, HeaderValue};

pub const CALL_ID: HeaderName = HeaderName::from_static("x-call-id");
pub const DURATION_SECONDS: HeaderName = HeaderName::from_static("x-duration-seconds");

/// Whether the caller asks for server-sent events or NDJSON, to which `exec_timeout` does not apply.
pub fn accepts_stream(request: &HeaderMap) -> bool {
    let media_types = request.get_all(ACCEPT).iter().flat_map(|value| list_items(value.as_bytes()));
    media_types.filter_map(|item| item.split(|&byte| byte == b';').next()).map(<[u8]>::trim_ascii).any(
        |name| {
            name.eq_ignore_ascii_case(b"text/event-stream")
                || name.eq_ignore_ascii_case(b"application/x-ndjson")
        },
    )
}

/// The items of a header whose value is a comma-separated list.
pub fn list_items(value: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

/// Seconds with six decimals, without the cost of formatting a float.
pub fn seconds(duration: Duration) -> HeaderValue {
    let (mut digits, mut text) = (itoa::Buffer::new(), [b'.'; 20 + 7]);
    let whole = digits.format(duration.as_secs()).as_bytes();
    let point = whole.len();
    text[..point].copy_from_slice(whole);
    text[point + 1..point + 7]
        .copy_from_slice(&digits.format(1_000_000 + duration.subsec_micros()).as_bytes()[1..]);
    ascii(&text[..point + 7])
}

/// # Panics
///
/// If the text holds a control character.
pub fn ascii(text: &[u8]) -> HeaderValue {
    HeaderValue::from_bytes(text).expect("printable text is allowed in a header")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seconds_have_six_decimals() {
        assert_eq!(seconds(Duration::from_micros(42)), "0.000042");
        assert_eq!(seconds(Duration::from_millis(61_500)), "61.500000");
    }
}
