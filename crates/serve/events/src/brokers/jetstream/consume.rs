//! Reads a JetStream subject through a durable pull consumer.

use std::sync::Arc;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::consumer::pull::{self, BatchConfig};
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer};
use async_nats::{Client, StatusCode, Subject};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::time::{sleep, timeout};

use super::JetStream;
use crate::brokers::held::Held;
use crate::brokers::{Error, Message, Subscription};

/// If this process is killed, the server delivers its unacknowledged messages again after this time.
const ACK_WAIT: Duration = Duration::from_secs(10);
/// How long the server keeps a request for messages open.
const REQUEST_TIME: Duration = Duration::from_secs(2);

pub(super) async fn run(jetstream: &JetStream, subscription: Subscription) -> Result<(), Error> {
    let Subscription { topics, group, messages, established, closing } = subscription;
    let consumer =
        durable(jetstream, topics.first().ok_or_else(|| Error::of("there is no topic"))?, &group).await?;
    let (client, held) = (jetstream.context.client(), Held::new(messages));
    let acknowledge = || held.flush(|subjects| answer(&client, subjects, b"+ACK"));
    let keep_leases = async {
        loop {
            sleep((consumer.cached_info().config.ack_wait / 3).min(REQUEST_TIME)).await;
            if client.connection_state() != State::Connected {
                return Err(Error::of("the connection broke"));
            }
            answer(&client, held.all(), b"+WPI").await?;
        }
    };
    established.cancel();
    tokio::select! {
        () = closing.cancelled() => {}
        outcome = pull(&client, &consumer, &held) => return outcome,
        outcome = keep_leases => return outcome,
        outcome = async { loop { held.until_acknowledged().await; acknowledge().await? } } => return outcome,
    }
    acknowledge().await?;
    // Messages that were read ahead are handed back, so that the next subscriber gets them at once.
    answer(&client, held.all(), b"-NAK").await?;
    client.flush().await.map_err(Error::of)
}

async fn durable(jetstream: &JetStream, topic: &str, name: &str) -> Result<PullConsumer, Error> {
    let settings = &jetstream.settings;
    let sequence =
        DeliverPolicy::ByStartSequence { start_sequence: settings.number("startSequence")?.unwrap_or(1) };
    let policies = [
        ("all", DeliverPolicy::All),
        ("last", DeliverPolicy::Last),
        ("new", DeliverPolicy::New),
        ("sequence", sequence),
    ];
    let config = pull::Config {
        durable_name: Some(name.to_owned()),
        filter_subject: topic.to_owned(),
        deliver_policy: settings.choice("deliverPolicy", &policies)?.unwrap_or(DeliverPolicy::All),
        ack_wait: settings.duration("ackWait")?.unwrap_or(ACK_WAIT),
        max_ack_pending: settings.number("maxAckPending")?.unwrap_or(1000),
        ..pull::Config::default()
    };
    let consumer = jetstream.stream(None, topic).await?.get_or_create_consumer(name, config).await;
    let consumer: PullConsumer = consumer.map_err(|error| Error(format!("consumer {name}: {error}")))?;
    let found = &consumer.cached_info().config;
    if found.ack_policy != AckPolicy::Explicit || !["", topic].contains(&found.filter_subject.as_str()) {
        return Err(Error(format!(
            "consumer {name} exists, but not for the subject {topic} with explicit acknowledgements"
        )));
    }
    Ok(consumer)
}

async fn pull(client: &Client, consumer: &PullConsumer, held: &Arc<Held<String>>) -> Result<(), Error> {
    let inbox = Subject::from(client.new_inbox());
    let mut replies = client.subscribe(inbox.clone()).await.map_err(Error::of)?;
    loop {
        let batch = held.room().await;
        let request = BatchConfig { batch, expires: Some(REQUEST_TIME), ..BatchConfig::default() };
        consumer.request_batch(request, inbox.clone()).await.map_err(Error::of)?;
        let receive = async {
            for _ in 0..batch {
                let reply = replies.next().await.ok_or_else(|| Error::of("the connection broke"))?;
                match (reply.status, reply.reply.clone()) {
                    (None | Some(StatusCode::OK), Some(subject)) => {
                        held.hand_out(subject.to_string(), message(&subject, reply));
                    }
                    (Some(StatusCode::TIMEOUT | StatusCode::NOT_FOUND), _) => break,
                    (status, _) => {
                        return Err(Error(
                            reply.description.unwrap_or_else(|| format!("the server answered {status:?}")),
                        ));
                    }
                }
            }
            Ok(())
        };
        timeout(5 * REQUEST_TIME, receive).await.map_err(|_| Error::of("the server does not answer"))??;
    }
}

async fn answer(client: &Client, subjects: Vec<String>, word: &'static [u8]) -> Result<(), Error> {
    for subject in subjects {
        client.publish(subject, Bytes::from_static(word)).await.map_err(Error::of)?;
    }
    Ok(())
}

fn message(acknowledgement: &str, received: async_nats::Message) -> Message {
    // The reply subject is `$JS.ACK.STREAM.CONSUMER.DELIVERIES.SEQUENCE.…`. Newer servers put a domain and an account
    // first.
    let words: Vec<&str> = acknowledgement.split('.').collect();
    let word =
        |index: usize| words.get(index + if words.len() > 9 { 2 } else { 0 }).copied().unwrap_or_default();
    let headers = received.headers.iter().flat_map(async_nats::HeaderMap::iter);
    Message {
        id: format!("{}-{}", word(2), word(5)),
        topic: received.subject.to_string(),
        key: None,
        headers: headers
            .filter_map(|(name, values)| Some((name.to_string(), values.first()?.to_string())))
            .collect(),
        payload: received.payload,
    }
}
