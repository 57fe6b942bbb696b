//! `POST /` with the data as its body: the binary mode of CloudEvents.

use http::Uri;
use serde_json::Value;

use super::{Attempt, AttemptError, MOST_HEADERS, pass_on_trace, set_header};
use crate::call::Reply;

impl Attempt<'_> {
    pub(super) async fn post(&self) -> Result<Reply, AttemptError> {
        let event = self.cloud_event(false);
        if event.has_expired() {
            return Ok(Reply::default());
        }
        let mut request = self.request(Uri::default(), event.text("datacontenttype"), event.data.clone());
        pass_on_trace(&event, request.headers_mut());
        for (name, value) in
            event.attributes.iter().filter(|(name, _)| *name != "datacontenttype").take(MOST_HEADERS)
        {
            let name = ["ce-", name].concat();
            match value {
                Value::String(text) => set_header(request.headers_mut(), &name, text),
                Value::Number(_) | Value::Bool(_) => {
                    set_header(request.headers_mut(), &name, &value.to_string());
                }
                _ => {}
            }
        }
        let reply = self.call(request).await?;
        if reply.status().is_success() { Ok(reply) } else { Err(AttemptError::of_reply(&reply)) }
    }
}
