//! The headers that the gateway adds to a call and to its reply.

use std::time::SystemTime;

use funi_proxy::headers::{CALL_ID, ascii};
use funi_proxy::{Peer, Response, reply};
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use uuid::Uuid;

pub const START_TIME: HeaderName = HeaderName::from_static("x-start-time");
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

/// What a call's reply repeats of its request.
pub struct Stamp {
    call_id: HeaderValue,
    start_time: HeaderValue,
    content_type: Option<HeaderValue>,
}

impl Stamp {
    /// Marks a request as it arrives. A call id that the caller brings is kept, so that it can follow a
    /// call from one function to the next.
    pub fn request(headers: &mut HeaderMap, peer: Peer) -> Self {
        headers.reserve(4);
        if let Some(host) = headers.remove(HOST) {
            headers.entry(FORWARDED_HOST).or_insert(host);
        }
        if let Some(peer) = peer.0 {
            headers.entry(FORWARDED_FOR).or_insert(peer);
        }
        let call_id = headers.entry(CALL_ID).or_insert_with(new_call_id).clone();
        let nanoseconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let start_time = HeaderValue::from(u64::try_from(nanoseconds).unwrap_or(u64::MAX));
        headers.insert(START_TIME, start_time.clone());
        Self { call_id, start_time, content_type: headers.get(CONTENT_TYPE).cloned() }
    }

    pub fn response(self, response: &mut Response) {
        let status = response.status();
        let headers = response.headers_mut();
        headers.insert(CALL_ID, self.call_id);
        headers.insert(START_TIME, self.start_time);
        if !(status.is_informational() || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED))
        {
            headers.entry(CONTENT_TYPE).or_insert_with(|| self.content_type.unwrap_or(reply::PLAIN_TEXT));
        }
    }
}

fn new_call_id() -> HeaderValue {
    let id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
    ascii(id.hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes())
}
