//! Kafka, NATS JetStream and Redis behind one trait. Their settings have the names that Dapr's components and KEDA's
//! scalers use.

mod held;
mod jetstream;
mod kafka;
mod redis;
mod settings;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

pub use self::settings::Settings;

/// The most messages that one subscription holds unacknowledged, in flight and read ahead together. For
/// Kafka it is one for each partition.
pub const MOST_HELD: usize = 192;

/// A broker's error, as a text that can be shown in a function's status.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl Error {
    fn of(cause: impl std::fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Kafka,
    JetStream,
    Redis,
}

impl Kind {
    /// Returns the broker for a component's type, such as `pubsub.kafka`.
    pub fn of(component: &str) -> Option<Self> {
        match component {
            "pubsub.kafka" | "bindings.kafka" => Some(Self::Kafka),
            "pubsub.jetstream" => Some(Self::JetStream),
            "pubsub.redis" => Some(Self::Redis),
            _ => None,
        }
    }

    /// The names of the settings that have an effect.
    pub fn settings(self) -> &'static [&'static str] {
        match self {
            Self::Kafka => kafka::SETTINGS,
            Self::JetStream => jetstream::SETTINGS,
            Self::Redis => redis::SETTINGS,
        }
    }

    /// The consumer group that the settings name.
    pub fn group(self, settings: &Settings) -> Option<&str> {
        let own: &[&str] = match self {
            Self::Kafka => &["consumerGroup"],
            Self::JetStream => &["durableName", "queueGroupName"],
            Self::Redis => &[],
        };
        own.iter().chain(&["consumerID"]).find_map(|name| settings.text(name))
    }

    /// Whoever declares a component must not reach a cloud's metadata through it. The clients resolve names
    /// again by themselves, so this stops no one who controls a name's records.
    async fn check_addresses(self, settings: &Settings) -> Result<(), Error> {
        let name = match self {
            Self::Kafka => "brokers",
            Self::JetStream => "natsURL",
            Self::Redis => "redisHost",
        };
        for server in settings.list(name) {
            let permitted = funi_outbound::Reach::Private.permits_server(&server).await;
            permitted.map_err(|cause| Error(format!("`{name}`: {cause}")))?;
        }
        Ok(())
    }

    pub async fn connect(self, settings: Settings) -> Result<Arc<dyn Broker>, Error> {
        funi_outbound::install_tls();
        self.check_addresses(&settings).await?;
        Ok(match self {
            Self::Kafka => Arc::new(kafka::Kafka::connect(settings).await?),
            Self::JetStream => Arc::new(jetstream::JetStream::connect(settings).await?),
            Self::Redis => Arc::new(redis::Redis::connect(settings).await?),
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// In a received message, this is its position at the broker. In a sent one, the broker uses it to drop
    /// duplicates.
    pub id: String,
    pub topic: String,
    /// Messages with the same key stay in order.
    pub key: Option<Bytes>,
    pub headers: Vec<(String, String)>,
    pub payload: Bytes,
}

pub struct Received {
    pub message: Message,
    /// Queues the acknowledgement, which is sent in a batch. A message that is never acknowledged is delivered again.
    pub acknowledge: Box<dyn FnOnce() + Send>,
}

pub struct Subscription {
    pub topics: Vec<String>,
    pub group: String,
    pub messages: UnboundedSender<Received>,
    /// The broker cancels this token to signal that the subscription is receiving.
    pub established: CancellationToken,
    /// Once it is cancelled, the last acknowledgements are sent and the subscription ends.
    pub closing: CancellationToken,
}

/// Which backlog to measure.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gauge {
    pub topics: Vec<String>,
    pub group: Option<String>,
    /// The settings of the KEDA scaler, if there is one.
    pub settings: Settings,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lag {
    /// The number of messages that are not acknowledged yet, whether or not they have been delivered.
    pub messages: u64,
    /// How many of them can be worked on at once, if that is limited.
    pub parallelism: Option<u32>,
}

#[async_trait]
pub trait Broker: Send + Sync {
    /// Delivers messages until the subscription is closed or fails.
    async fn consume(&self, subscription: Subscription) -> Result<(), Error>;

    /// Returns once the broker has the message.
    async fn publish(&self, message: Message) -> Result<(), Error>;

    async fn lag(&self, gauge: &Gauge) -> Result<Lag, Error>;
}
