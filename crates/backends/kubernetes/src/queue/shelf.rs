//! A function's two streams. A call's id is the last part of its subject, by which it can be found.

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
pub(super) enum Shelf {
    Calls,
    Dead,
}

pub(super) fn failed(cause: impl Display) -> QueueError {
    QueueError::Failed(cause.to_string())
}

pub(super) fn call(function: &Id, subject: &str, payload: Bytes) -> QueuedCall {
    let id = subject.rsplit('.').next().and_then(|id| id.parse().ok()).unwrap_or_default();
    QueuedCall { id, function: function.clone(), request: StoredRequest(payload) }
}

impl Shelf {
    fn word(self) -> &'static str {
        if self == Self::Calls { "calls" } else { "dead" }
    }

    /// Neither a namespace nor a function has `_` or `.` in its name.
    fn name(self, function: &Id) -> String {
        format!("funi_v1_{}_{}_{}", self.word(), function.namespace, function.name)
    }

    pub(super) fn of_stream(name: &str) -> Option<(Self, Id)> {
        let (word, function) = name.strip_prefix("funi_v1_")?.split_once('_')?;
        let (namespace, name) = function.split_once('_')?;
        let shelf = [Self::Calls, Self::Dead].into_iter().find(|shelf| shelf.word() == word)?;
        Some((shelf, Id::new(name, namespace)))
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
            // A call that dies twice, because its gateway ended in between, is listed once.
            Self::Dead => Config { max_messages_per_subject: 1, ..common },
        };
        context.get_or_create_stream(config).await.map_err(failed)
    }

    /// Returns once NATS has stored the call.
    pub(super) async fn put(
        self,
        context: &Context,
        call: &QueuedCall,
        headers: HeaderMap,
    ) -> Result<(), QueueError> {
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
            .map(drop)
            .map_err(|error| if has_code(&error, &full) { QueueError::NoSpace } else { failed(error) })
    }

    pub(super) async fn len(self, context: &Context, function: &Id) -> Result<u64, QueueError> {
        match self.open(context, function).await?.get_info().await {
            Ok(info) => Ok(info.state.messages),
            Err(error) if has_code(&error, &[ErrorCode::STREAM_NOT_FOUND]) => Ok(0),
            Err(error) => Err(failed(error)),
        }
    }

    /// The first message from `sequence` on, of one call or of any.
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

    pub(super) async fn remove(
        self,
        context: &Context,
        function: &Id,
        sequence: u64,
    ) -> Result<(), QueueError> {
        self.open(context, function).await?.delete_message(sequence).await.map(drop).map_err(failed)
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
