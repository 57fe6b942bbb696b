//! Async calls in NATS JetStream. Each function has a stream of calls, which all gateways pull from, and one
//! of dead letters.

mod receipt;
mod shelf;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::{self, Context, Message};
use async_nats::{ConnectOptions, Event, HeaderMap};
use async_trait::async_trait;
use funi_backend::{Backlog, DeadLetter, Lease, Queue, QueueError, QueuedCall, Watch, Watchers};
use funi_model::Id;
use futures_util::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::receipt::{ACK_WAIT, StreamReceipt};
use self::shelf::{Shelf, failed};

/// Tells every gateway of a call that is cancelled.
const CANCELLED: &str = "funi.v1.cancelled";
const CONSUMER: &str = "gateways";
/// How soon calls that another gateway accepted are noticed.
const POLL: Duration = Duration::from_secs(1);

/// Where NATS is.
pub struct NatsAddress {
    pub url: String,
    /// The user and password.
    pub login: Option<(String, String)>,
}

pub struct JetStreamQueue {
    /// Without NATS, calls are refused.
    context: Option<Context>,
    /// For each function's calls and dead letters. Those of other gateways are counted up to a second late.
    limit: u64,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    watchers: Watchers<Id>,
    backlogs: BTreeMap<Id, Backlog>,
    consumers: HashMap<Id, PullConsumer>,
    /// The calls that this process has leased.
    running: HashMap<Uuid, CancellationToken>,
}

impl JetStreamQueue {
    /// Does not wait for NATS, which synchronous calls do without.
    pub async fn connect(address: Option<NatsAddress>, limit: u64) -> Result<Arc<Self>, QueueError> {
        let Some(address) = address else {
            return Ok(Arc::new(Self { context: None, limit, shared: Arc::default() }));
        };
        let mut options = ConnectOptions::new().name("funi").retry_on_initial_connect();
        if let Some((user, password)) = address.login {
            options = options.user_and_password(user, password);
        }
        let last = Arc::new(Mutex::new(String::new()));
        let options = options.event_callback(move |event: Event| {
            // An outage repeats one event many times a second.
            if std::mem::replace(&mut *last.lock(), event.to_string()) != event.to_string() {
                tracing::info!("NATS: {event}");
            }
            std::future::ready(())
        });
        let client = options.connect(address.url).await.map_err(failed)?;
        let queue =
            Arc::new(Self { context: Some(jetstream::new(client.clone())), limit, shared: Arc::default() });
        tokio::spawn(Arc::clone(&queue).poll());
        tokio::spawn(Arc::clone(&queue).follow_cancellations(client));
        Ok(queue)
    }

    fn context(&self) -> Result<&Context, QueueError> {
        let context = self.context.as_ref().ok_or(QueueError::NotConfigured)?;
        let is_connected = context.client().connection_state() == async_nats::connection::State::Connected;
        if is_connected { Ok(context) } else { Err(failed("NATS cannot be reached")) }
    }

    async fn poll(self: Arc<Self>) {
        loop {
            for (function, backlog) in self.backlogs().await {
                if backlog.pending > 0 {
                    self.shared.lock().watchers.send(&function);
                }
            }
            sleep(POLL).await;
        }
    }

    async fn follow_cancellations(self: Arc<Self>, client: async_nats::Client) {
        let Ok(mut messages) = client.subscribe(CANCELLED).await else { return };
        while let Some(message) = messages.next().await {
            if let Ok(call) = Uuid::from_slice(&message.payload)
                && let Some(running) = self.shared.lock().running.get(&call)
            {
                running.cancel();
            }
        }
    }

    async fn count(&self) -> Result<(), QueueError> {
        let counts: Vec<_> = self
            .context()?
            .streams()
            .map_ok(|info| (info.config.name, info.state.messages))
            .try_collect()
            .await
            .map_err(failed)?;
        let backlogs = &mut self.shared.lock().backlogs;
        for backlog in backlogs.values_mut() {
            (backlog.pending, backlog.dead) = (0, 0);
        }
        for (name, count) in counts {
            match Shelf::of_stream(&name) {
                Some((Shelf::Calls, function)) => backlogs.entry(function).or_default().pending = count,
                Some((Shelf::Dead, function)) => backlogs.entry(function).or_default().dead = count,
                None => {}
            }
        }
        Ok(())
    }

    async fn consumer(&self, function: &Id) -> Result<PullConsumer, QueueError> {
        if let Some(consumer) = self.shared.lock().consumers.get(function) {
            return Ok(consumer.clone());
        }
        let config = pull::Config {
            durable_name: Some(CONSUMER.into()),
            ack_wait: ACK_WAIT,
            // A call that waits to be tried again counts as pending, and must not hold up the others.
            max_ack_pending: -1,
            ..pull::Config::default()
        };
        let stream = Shelf::Calls.create(self.context()?, function).await?;
        let consumer = stream.get_or_create_consumer(CONSUMER, config).await.map_err(failed)?;
        self.shared.lock().consumers.insert(function.clone(), consumer.clone());
        Ok(consumer)
    }

    async fn pull(&self, function: &Id, most: usize) -> Result<Vec<Message>, QueueError> {
        let consumer = self.consumer(function).await?;
        loop {
            let due =
                consumer.fetch().max_messages(most).expires(POLL / 1000).messages().await.map_err(failed)?;
            let mut due: Vec<_> = due.try_collect().await.map_err(failed)?;
            if due.is_empty() && Shelf::Calls.len(self.context()?, function).await? > 0 {
                let next = consumer.batch().max_messages(1).expires(POLL).messages().await.map_err(failed)?;
                due = next.try_collect().await.map_err(failed)?;
                if due.is_empty() {
                    continue;
                }
            }
            return Ok(due);
        }
    }
}

#[async_trait]
impl Queue for JetStreamQueue {
    async fn push(&self, call: QueuedCall) -> Result<(), QueueError> {
        let known = self.shared.lock().backlogs.get(&call.function).copied().unwrap_or_default();
        if known.pending + known.dead >= self.limit {
            return Err(QueueError::Full(self.limit));
        }
        let mut headers = HeaderMap::new();
        headers.insert(async_nats::header::NATS_MESSAGE_ID, call.id.to_string());
        Shelf::Calls.put(self.context()?, &call, headers).await?;
        let mut shared = self.shared.lock();
        shared.watchers.send(&call.function);
        let backlog = shared.backlogs.entry(call.function).or_default();
        backlog.submitted += 1;
        backlog.pending += 1;
        Ok(())
    }

    async fn add_dead_letter(&self, call: QueuedCall, attempts: u32, reason: &str) -> Result<(), QueueError> {
        receipt::bury(self.context()?, &call, attempts, reason).await
    }

    fn watch(&self) -> Watch<Id> {
        self.shared.lock().watchers.add([])
    }

    async fn lease(&self, function: &Id, most: usize) -> Result<Vec<Lease>, QueueError> {
        // NATS may have lost its storage, and the consumer with it.
        let messages = self
            .pull(function, most)
            .await
            .inspect_err(|_| drop(self.shared.lock().consumers.remove(function)))?;
        Ok(messages
            .into_iter()
            .map(|message| StreamReceipt::lease(message, function, &self.shared))
            .collect())
    }

    async fn cancel(&self, call: Uuid) -> Result<bool, QueueError> {
        self.count().await?;
        let (context, backlogs) = (self.context()?, self.shared.lock().backlogs.clone());
        for (function, _) in backlogs.iter().filter(|(_, backlog)| backlog.pending > 0) {
            if let Some(message) = Shelf::Calls.find(context, function, Some(call), 0).await? {
                Shelf::Calls.remove(context, function, message.sequence).await?;
                context.client().publish(CANCELLED, call.as_bytes().to_vec().into()).await.map_err(failed)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn abandon(&self, _: &Id, _: jiff::Timestamp, _: &str) -> Result<u64, QueueError> {
        Ok(0)
    }

    async fn check(&self) -> Result<(), QueueError> {
        self.context().map(drop)
    }

    async fn backlogs(&self) -> BTreeMap<Id, Backlog> {
        // While NATS is away, the last counts stand.
        let _ = tokio::time::timeout(POLL, self.count()).await;
        self.shared.lock().backlogs.clone()
    }

    async fn dead_letters(&self, function: &Id, most: usize) -> Result<Vec<DeadLetter>, QueueError> {
        let letters = Shelf::Dead.each(self.context()?, function, None).take(most);
        letters.map_ok(|message| receipt::dead_letter(function, message)).try_collect().await
    }

    async fn replay(&self, function: &Id, call: Option<Uuid>) -> Result<u64, QueueError> {
        let context = self.context()?;
        // Calls that die again meanwhile are not replayed once more.
        let most = Shelf::Dead.len(context, function).await?.try_into().unwrap_or(usize::MAX);
        let replay = async |count, message: jetstream::message::StreamMessage| {
            Shelf::Calls
                .put(context, &shelf::call(function, &message.subject, message.payload), HeaderMap::new())
                .await?;
            Shelf::Dead.remove(context, function, message.sequence).await?;
            self.shared.lock().watchers.send(function);
            Ok(count + 1)
        };
        Shelf::Dead.each(context, function, call).take(most).try_fold(0, replay).await
    }

    async fn discard(&self, function: &Id, call: Option<Uuid>) -> Result<u64, QueueError> {
        Shelf::Dead.purge(self.context()?, function, call).await
    }
}
