//! A function's log, as lines of JSON.

use bytes::Bytes;
use funi_backend::{LogLine, LogQuery, ReplicaId};
use funi_proxy::{body, reply};
use futures_util::StreamExt;
use http::{HeaderValue, StatusCode};

use super::Api;
use super::call::{Answer, Call, Refusal};
use super::wire::LogMessage;

impl Api {
    pub(super) fn logs(&self, call: &Call) -> Answer {
        let query = LogQuery {
            replica: call.text("instance").map(|instance| ReplicaId(instance.into())),
            since: call.parsed("since")?,
            tail: call.parsed::<i64>("tail")?.and_then(|tail| tail.try_into().ok()).filter(|&tail| tail > 0),
            follow: call.flag("follow"),
        };
        let name = call.text("name").ok_or_else(|| Refusal::invalid("give the function's `name`"))?;
        let function = self.existing(&call.function(name, None))?.id.clone();
        let batches = self.backend.replicas.logs(&function, query).ready_chunks(256);
        let encode = move |lines: Vec<LogLine>| {
            let mut text = Vec::new();
            for LogLine { replica, time, text: line } in lines {
                let (name, namespace) = (function.name.clone(), function.namespace.clone());
                let message = LogMessage {
                    name,
                    namespace,
                    instance: replica.to_string(),
                    timestamp: time,
                    text: line.to_string(),
                };
                serde_json::to_writer(&mut text, &message)?;
                text.push(b'\n');
            }
            Ok(Bytes::from(text))
        };
        let head = reply::typed(StatusCode::OK, HeaderValue::from_static("application/x-ndjson"), "");
        Ok(head.map(|_| body::stream(batches.map(encode))))
    }
}
