//! A function's two streams, of calls and of dead letters. A call's subject ends in its id, so it can be found by that.

use std::error::Error;
use std::fmt::Display;

use async_nats::HeaderMap;
use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::stream::{Config, RawMessageErrorKind, RetentionPolicy, Stream};
use async_nats::jetstream::{self, Context, ErrorCode};
use bytes::Bytes;
use funi_backend::{QueueError, QueuedCall, StoredRequest};
use funi_model::Id;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StreamKind {
    Calls,
    DeadLetters,
}

pub(super) fn failed(cause: impl Display) -> QueueError {
    QueueError::Failed(cause.to_string())
}

pub(super) fn call(function: &Id, subject: &str, payload: Bytes) -> QueuedCall {
    let id = subject.rsplit('.').next().and_then(|id| id.parse().ok()).unwrap_or_default();
    QueuedCall { id, function: function.clone(), request: StoredRequest(payload) }
}

impl StreamKind {
    fn word(self) -> &'static str {
        if self == Self::Calls { "calls" } else { "dead" }
    }

    /// The name is unambiguous, because no namespace or function has `_` or `.` in its own.
    fn name(self, function: &Id) -> String {
        format!("funi_v1_{}_{}_{}", self.word(), function.namespace, function.name)
    }

    pub(super) fn of_stream(name: &str) -> Option<(Self, Id)> {
        let (word, function) = name.strip_prefix("funi_v1_")?.split_once('_')?;
        let (namespace, name) = function.split_once('_')?;
        let kind = [Self::Calls, Self::DeadLetters].into_iter().find(|kind| kind.word() == word)?;
        Some((kind, Id::new(name, namespace)))
    }

    fn subject(self, function: &Id, call: Option<Uuid>) -> String {
        let call = call.map_or_else(|| "*".into(), |call| call.to_string());
        format!("funi.v1.{}.{}.{}.{call}", self.word(), function.namespace, function.name)
    }

    async fn open(self, context: &Context, function: &Id) -> Result<Stream<()>, QueueError> {
        context.get_stream_no_info(self.name(function)).await.map_err(failed)
    }

    pub(super) async fn create(self, context: &Context, function: &Id) -> Result<Stream, QueueError> {
        let is_clustered = context.client().server_info().cluster.is_some();
        let common = Config {
            name: self.name(function),
            subjects: vec![self.subject(function, None)],
            num_replicas: if is_clustered { 3 } else { 1 },
            ..Config::default()
        };
        let config = match self {
            Self::Calls => Config { retention: RetentionPolicy::WorkQueue, ..common },
            // A call may become a dead letter twice, if its gateway died before acknowledging it. It is listed once.
            Self::DeadLetters => Config { max_messages_per_subject: 1, ..common },
        };
        context.get_or_create_stream(config).await.map_err(failed)
    }

    /// Returns once NATS has stored the call. The result is `false` if NATS dropped it as a duplicate.
    pub(super) async fn put(
        self,
        context: &Context,
        call: &QueuedCall,
        headers: HeaderMap,
    ) -> Result<bool, QueueError> {
        let subject = self.subject(&call.function, Some(call.id));
        let publish = || async {
            context
                .publish_with_headers(subject.clone(), headers.clone(), call.request.0.clone())
                .await?
                .await
        };
        let mut outcome: Result<_, PublishError> = publish().await;
        if outcome.as_ref().is_err_and(|error| error.kind() == PublishErrorKind::StreamNotFound) {
            self.create(context, &call.function).await?;
            outcome = publish().await;
        }
        let full = [ErrorCode::INSUFFICIENT_RESOURCES, ErrorCode::ACCOUNT_RESOURCES_EXCEEDED];
        outcome
            .map(|stored| !stored.duplicate)
            .map_err(|error| if has_code(&error, &full) { QueueError::NoSpace } else { failed(error) })
    }

    pub(super) async fn len(self, context: &Context, function: &Id) -> Result<u64, QueueError> {
        match self.open(context, function).await?.get_info().await {
            Ok(info) => Ok(info.state.messages),
            Err(error) if has_code(&error, &[ErrorCode::STREAM_NOT_FOUND]) => Ok(0),
            Err(error) => Err(failed(error)),
        }
    }

    /// Returns the first message from `sequence` on. If `call` is given, only its messages count.
    pub(super) async fn find(
        self,
        context: &Context,
        function: &Id,
        call: Option<Uuid>,
        sequence: u64,
    ) -> Result<Option<StreamMessage>, QueueError> {
        let stream = self.open(context, function).await?;
        match stream.get_first_raw_message_by_subject(self.subject(function, call), sequence).await {
            Ok(message) => Ok(Some(message)),
            Err(error) => match error.kind() {
                RawMessageErrorKind::NoMessageFound => Ok(None),
                RawMessageErrorKind::JetStream(cause)
                    if cause.error_code() == ErrorCode::STREAM_NOT_FOUND =>
                {
                    Ok(None)
                }
                _ => Err(failed(error)),
            },
        }
    }

    pub(super) fn each<'a>(
        self,
        context: &'a Context,
        function: &'a Id,
        call: Option<Uuid>,
    ) -> BoxStream<'a, Result<StreamMessage, QueueError>> {
        stream::try_unfold(0, move |sequence| async move {
            let found = self.find(context, function, call, sequence).await?;
            Ok(found.map(|message| (message.sequence + 1, message)).map(|(next, message)| (message, next)))
        })
        .boxed()
    }

    /// Returns `false` if someone else has removed the message first.
    pub(super) async fn remove(
        self,
        context: &Context,
        function: &Id,
        sequence: u64,
    ) -> Result<bool, QueueError> {
        let Err(error) = self.open(context, function).await?.delete_message(sequence).await else {
            return Ok(true);
        };
        // The error's code does not tell a message that is gone from one that could not be deleted.
        let next = self.find(context, function, None, sequence).await?;
        if next.is_some_and(|next| next.sequence == sequence) { Err(failed(error)) } else { Ok(false) }
    }

    pub(super) async fn purge(
        self,
        context: &Context,
        function: &Id,
        call: Option<Uuid>,
    ) -> Result<u64, QueueError> {
        if self.len(context, function).await? == 0 {
            return Ok(0);
        }
        let purge = self.open(context, function).await?.purge().filter(self.subject(function, call));
        Ok(purge.await.map_err(failed)?.purged)
    }
}

fn has_code(error: &dyn Error, codes: &[ErrorCode]) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<jetstream::Error>());
    cause.is_some_and(|cause| codes.contains(&cause.error_code()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_and_subjects_keep_the_names_under_which_calls_are_stored() {
        let function = Id::new("f-1", "team");
        for (kind, name, subject) in [
            (StreamKind::Calls, "funi_v1_calls_team_f-1", "funi.v1.calls.team.f-1.*"),
            (StreamKind::DeadLetters, "funi_v1_dead_team_f-1", "funi.v1.dead.team.f-1.*"),
        ] {
            assert_eq!([kind.name(&function), kind.subject(&function, None)], [name, subject]);
            assert_eq!(StreamKind::of_stream(name), Some((kind, function.clone())));
        }
    }
}
