//! Holds a leased call in JetStream until it is settled.

use std::sync::Arc;
use std::time::Duration;

use async_nats::HeaderMap;
use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::{AckKind, Message};
use async_trait::async_trait;
use funi_backend::{DeadLetter, Lease, QueueError, QueuedCall, Receipt, Verdict};
use funi_model::Id;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Shared;
use super::shelf::{self, Shelf, failed};

/// How soon the calls of a gateway that has died go to another.
pub(super) const ACK_WAIT: Duration = Duration::from_secs(15);
const KEEP_ALIVE: Duration = Duration::from_secs(4);

/// A dead letter's attempts and reason, as JSON, which has no line breaks.
const DEATH: &str = "Funi-Death";

pub(super) struct StreamReceipt {
    message: Arc<Message>,
    call: QueuedCall,
    failures: u32,
    cancelled: CancellationToken,
    keep_alive: AbortOnDropHandle<()>,
    shared: Arc<Mutex<Shared>>,
}

impl StreamReceipt {
    pub(super) fn lease(message: Message, function: &Id, shared: &Arc<Mutex<Shared>>) -> Lease {
        let call = shelf::call(function, &message.subject, message.payload.clone());
        // JetStream counts deliveries, so one that was lost with its gateway is a failure too.
        let failures =
            message.info().ok().and_then(|info| u32::try_from(info.delivered - 1).ok()).unwrap_or(0);
        let (message, cancelled) = (Arc::new(message), CancellationToken::new());
        shared.lock().running.insert(call.id, cancelled.clone());
        let held = Arc::clone(&message);
        let keep_alive = AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                sleep(KEEP_ALIVE).await;
                // If none of these arrives, the call is delivered again.
                let _ = held.ack_with(AckKind::Progress).await;
            }
        }));
        let receipt =
            Self { message, call: call.clone(), failures, cancelled, keep_alive, shared: Arc::clone(shared) };
        Lease { call, failures, receipt: Box::new(receipt) }
    }

    async fn record(&self, verdict: &Verdict) -> Result<(), QueueError> {
        if let Verdict::Dead(reason) = verdict {
            bury(&self.message.context, &self.call, self.failures + 1, reason).await?;
        }
        // A late sign of life would cut the wait before the next try short.
        self.keep_alive.abort();
        let answer =
            if let Verdict::RetryAfter(wait) = verdict { AckKind::Nak(Some(*wait)) } else { AckKind::Ack };
        self.message.double_ack_with(answer).await.map_err(failed)
    }
}

#[async_trait]
impl Receipt for StreamReceipt {
    async fn cancelled(&self) {
        self.cancelled.cancelled().await;
    }

    async fn settle(&self, verdict: &Verdict) -> Result<(), QueueError> {
        if !self.cancelled.is_cancelled() {
            self.record(verdict).await?;
        }
        if !matches!(verdict, Verdict::RetryAfter(_)) {
            self.shared.lock().backlogs.entry(self.call.function.clone()).or_default().processed += 1;
        }
        Ok(())
    }
}

impl Drop for StreamReceipt {
    fn drop(&mut self) {
        self.shared.lock().running.remove(&self.call.id);
    }
}

pub(super) async fn bury(
    context: &async_nats::jetstream::Context,
    call: &QueuedCall,
    attempts: u32,
    reason: &str,
) -> Result<(), QueueError> {
    let mut headers = HeaderMap::new();
    headers.insert(DEATH, serde_json::json!([attempts, reason]).to_string());
    Shelf::Dead.put(context, call, headers).await
}

pub(super) fn dead_letter(function: &Id, message: StreamMessage) -> DeadLetter {
    let death = message.headers.get(DEATH).and_then(|death| serde_json::from_str(death.as_str()).ok());
    let (attempts, reason) = death.unwrap_or_default();
    let time = Timestamp::from_nanosecond(message.time.unix_timestamp_nanos()).unwrap_or_default();
    let call = shelf::call(function, &message.subject, message.payload);
    let request_line = call
        .request
        .read()
        .map(|request| format!("{} {}", request.method(), request.uri()))
        .unwrap_or_default();
    DeadLetter { id: call.id, request_line, attempts, reason, time }
}
