//! Reads a Redis stream as a member of its consumer group.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use redis::aio::MultiplexedConnection;
use redis::{Value, cmd, from_redis_value};
use tokio::time::sleep;

use super::{Redis, open};
use crate::brokers::held::Held;
use crate::brokers::{Error, Message, Subscription};

/// The consumer's name stays the same after a restart, so that its pending messages are delivered again at once.
const CONSUMER: &str = "funi";

struct Member<'a> {
    redis: &'a Redis,
    stream: &'a str,
    group: &'a str,
    held: Arc<Held<String>>,
}

/// A stream entry's id and fields. An entry that has been deleted has no fields.
type Entry = (String, Option<Vec<(String, Bytes)>>);

pub(super) async fn run(redis: &Redis, subscription: Subscription) -> Result<(), Error> {
    let Subscription { topics, group, messages, established, closing } = subscription;
    let stream = topics.first().ok_or_else(|| Error::of("there is no topic"))?;
    match cmd("XGROUP")
        .arg(("CREATE", stream, &group, "0", "MKSTREAM"))
        .exec_async(&mut redis.shared.clone())
        .await
    {
        Err(error) if error.code() != Some("BUSYGROUP") => return Err(error.into()),
        _ => {}
    }
    let (member, blocking) =
        (Member { redis, stream, group: &group, held: Held::new(messages) }, open(&redis.client).await?);
    established.cancel();
    tokio::select! {
        () = closing.cancelled() => member.acknowledge().await,
        outcome = member.read(blocking) => outcome,
        outcome = member.reclaim() => outcome,
        outcome = async { loop { member.held.until_acknowledged().await; member.acknowledge().await? } } => outcome,
    }
}

impl Member<'_> {
    async fn read(&self, mut connection: MultiplexedConnection) -> Result<(), Error> {
        // The messages that an earlier process left pending are read before any new ones.
        let mut pending_after = Some("0".to_owned());
        loop {
            let mut read = cmd("XREADGROUP");
            read.arg(("GROUP", self.group, CONSUMER, "COUNT", self.held.room().await, "BLOCK", 2000));
            read.arg(("STREAMS", self.stream, pending_after.as_deref().unwrap_or(">")));
            let streams: Option<Vec<Value>> = read.query_async(&mut connection).await?;
            let entries = match streams.into_iter().flatten().next() {
                Some(stream) => {
                    entries(from_redis_value::<(Value, Vec<Value>)>(stream).map_err(Error::of)?.1)?
                }
                None => Vec::new(),
            };
            pending_after = pending_after.and(entries.last().map(|(id, _)| id.clone()));
            self.hand_out(entries).await?;
        }
    }

    /// Renews this consumer's claim on the messages that it holds, and claims those that other consumers have
    /// abandoned.
    async fn reclaim(&self) -> Result<(), Error> {
        let settings = &self.redis.settings;
        let abandoned_after = settings.duration("processingTimeout")?.unwrap_or(Duration::from_mins(1));
        let period = settings.duration("redeliverInterval")?.unwrap_or(Duration::from_secs(15));
        if abandoned_after.is_zero() || period.is_zero() {
            return std::future::pending().await;
        }
        let (mut connection, member) = (self.redis.shared.clone(), (self.stream, self.group, CONSUMER));
        let mut cursor = "0-0".to_owned();
        loop {
            let own = self.held.all();
            if !own.is_empty() {
                cmd("XCLAIM").arg(member).arg((0, &own, "JUSTID")).exec_async(&mut connection).await?;
            }
            let room = crate::brokers::MOST_HELD.saturating_sub(own.len());
            if room > 0 {
                let idle = u64::try_from(abandoned_after.as_millis()).unwrap_or(u64::MAX);
                let answer: Vec<Value> = cmd("XAUTOCLAIM")
                    .arg(member)
                    .arg((idle, &cursor, "COUNT", room))
                    .query_async(&mut connection)
                    .await?;
                let (next, claimed) = from_redis_value(Value::Array(answer.into_iter().take(2).collect()))
                    .map_err(Error::of)?;
                cursor = next;
                self.hand_out(entries(claimed)?).await?;
            }
            sleep(if cursor == "0-0" { period.min(abandoned_after / 2) } else { Duration::from_millis(50) })
                .await;
        }
    }

    async fn hand_out(&self, entries: Vec<Entry>) -> Result<(), Error> {
        for (id, fields) in entries {
            match fields {
                Some(fields) => self.held.hand_out(id.clone(), message(self.stream, id, fields)),
                None => self.send_acknowledgements(vec![id]).await?,
            }
        }
        Ok(())
    }

    async fn acknowledge(&self) -> Result<(), Error> {
        self.held.flush(|ids| self.send_acknowledgements(ids)).await
    }

    async fn send_acknowledgements(&self, ids: Vec<String>) -> Result<(), Error> {
        Ok(cmd("XACK").arg((self.stream, self.group, ids)).exec_async(&mut self.redis.shared.clone()).await?)
    }
}

/// Converts the entries one by one, because the client would read a list of pairs as a flat list.
fn entries(values: Vec<Value>) -> Result<Vec<Entry>, Error> {
    values
        .into_iter()
        .filter(|value| *value != Value::Nil)
        .map(|value| from_redis_value(value).map_err(Error::of))
        .collect()
}

/// An entry without a `data` field was not written by Dapr or Funicular. Its fields become a JSON object.
fn message(stream: &str, id: String, mut fields: Vec<(String, Bytes)>) -> Message {
    let data = fields.iter().position(|(name, _)| name == "data").map(|index| fields.remove(index).1);
    let others = fields.into_iter().map(|(name, value)| (name, String::from_utf8_lossy(&value).into_owned()));
    let (payload, headers) = match data {
        Some(payload) => (payload, others.collect()),
        None => (others.collect::<serde_json::Value>().to_string().into(), Vec::new()),
    };
    Message { id, topic: stream.to_owned(), key: None, headers, payload }
}
