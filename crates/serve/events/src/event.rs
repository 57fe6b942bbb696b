//! A message of an input, and its form in a queue.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use funi_backend::StoredRequest;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::brokers::Message;

/// No HTTP caller can queue this method, so none can pass a call off as an event.
const METHOD: &str = "EVENT";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Event {
    pub(crate) input: String,
    pub(crate) message: Message,
}

impl Event {
    /// An event is queued as the request `EVENT /INPUT`, with its metadata form-encoded in two headers.
    pub(crate) fn store(&self) -> StoredRequest {
        let Message { id, topic, key, headers, payload } = &self.message;
        let key = key.as_ref().map(|key| BASE64_STANDARD.encode(key));
        let place = [("id", id), ("topic", topic)].into_iter().chain(key.as_ref().map(|key| ("key", key)));
        let request = (http::Request::builder().method(METHOD))
            .uri(format!("/{}", utf8_percent_encode(&self.input, NON_ALPHANUMERIC)).replace("%2D", "-"))
            .header("place", form_urlencoded::Serializer::new(String::new()).extend_pairs(place).finish())
            .header(
                "metadata",
                form_urlencoded::Serializer::new(String::new()).extend_pairs(headers).finish(),
            );
        StoredRequest::new(&request.body(()).unwrap_or_default().into_parts().0, payload)
    }

    /// Returns `None` if the queued call is not an event.
    pub(crate) fn read(request: &http::Request<Bytes>) -> Option<Self> {
        let pairs = |name| Some(form_urlencoded::parse(request.headers().get(name)?.as_bytes()).into_owned());
        let place: std::collections::HashMap<_, _> =
            pairs("place").filter(|_| request.method() == METHOD)?.collect();
        let message = Message {
            id: place.get("id")?.clone(),
            topic: place.get("topic")?.clone(),
            key: place.get("key").and_then(|key| BASE64_STANDARD.decode(key).ok()).map(Bytes::from),
            headers: pairs("metadata")?.collect(),
            payload: request.body().clone(),
        };
        Some(Self {
            input: percent_decode_str(&request.uri().path()[1..]).decode_utf8_lossy().into_owned(),
            message,
        })
    }

    /// The message's headers, and its key as Dapr gives it.
    pub(crate) fn metadata(&self) -> impl Iterator<Item = (String, String)> {
        let key = self.message.key.as_ref().map(|key| ("__key".to_owned(), BASE64_STANDARD.encode(key)));
        self.message.headers.iter().cloned().chain(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_reads_back_whole_from_the_first_format() {
        let headers = vec![("a&".to_owned(), "b\n".to_owned())];
        let message = Message {
            id: "1-0".into(),
            topic: "t".into(),
            key: Some(b"\xff"[..].into()),
            headers,
            payload: "x".into(),
        };
        let event = Event { input: "my-in/put".into(), message };
        assert_eq!(
            event.store().0,
            "\x01EVENT /my-in%2Fput\nplace:id=1-0&topic=t&key=%2Fw%3D%3D\nmetadata:a%26=b%0A\n\nx"
        );
        assert_eq!(Event::read(&event.store().read().unwrap()), Some(event));
    }
}
