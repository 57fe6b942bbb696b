//! Reads a Kafka topic as a member of a consumer group, and commits only the offsets that have been acknowledged.

use std::sync::Arc;
use std::time::Duration;

use krafka::admin::{AlterConsumerGroupOffsetsOptions, OffsetSpec};
use krafka::consumer::{AutoOffsetReset, Consumer, IsolationLevel, OffsetAndMetadata};
use tokio::time::{sleep, timeout};

use super::lanes::Lanes;
use super::{Kafka, TIMEOUT};
use crate::brokers::{Error, Subscription};

const COMMIT_PERIOD: Duration = Duration::from_millis(200);
/// The client reconnects without reporting errors, so a request is sent this often to find out whether the brokers are
/// up.
const CHECK_PERIOD: Duration = Duration::from_secs(3);
/// If this process is killed, the group waits this long before it reassigns the partitions.
const SESSION_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn run(kafka: &Kafka, subscription: Subscription) -> Result<(), Error> {
    let Subscription { topics, group, messages, established, closing } = subscription;
    if kafka.settings.choice("initialOffset", &[("newest", true), ("oldest", false)])?.unwrap_or(true) {
        start_at_the_end(kafka, &topics, &group).await?;
    }
    let lanes = Arc::new(Lanes::new(messages));
    let session = kafka.settings.duration("sessionTimeout")?.unwrap_or(SESSION_TIMEOUT);
    let consumer = (kafka.client.consumer(group))
        .auto_offset_reset(AutoOffsetReset::Earliest)
        .enable_auto_commit(false)
        .isolation_level(IsolationLevel::ReadCommitted)
        .session_timeout(session)
        .heartbeat_interval(session / 5)
        .max_poll_records(2000)
        // With a cap on buffered bytes, a paused partition's records would fill it and stop the fetching of all other
        // partitions.
        .max_buffered_records(0)
        .fetch_max_wait(Duration::from_millis(100))
        .metrics_push(false)
        .rebalance_listener(Arc::clone(&lanes));
    let consumer = consumer.build().await.map_err(Error::of)?;
    consumer.subscribe(&topics).await.map_err(Error::of)?;
    established.cancel();

    let outcome = tokio::select! {
        () = closing.cancelled() => Ok(()),
        outcome = fetch(&consumer, &lanes) => outcome,
        outcome = watch_brokers(kafka, &topics) => outcome,
        never = async { loop { sleep(COMMIT_PERIOD).await; commit(&consumer, &lanes).await } } => never,
    };
    // If this last commit fails, its records are delivered again.
    let _ = timeout(CHECK_PERIOD, async {
        commit(&consumer, &lanes).await;
        consumer.close().await
    })
    .await;
    outcome
}

/// Commits the present end for a new group. Were that left to the reset policy, a restart before the first
/// commit would skip whatever had arrived meanwhile, and so would a topic or partition that is made later.
async fn start_at_the_end(kafka: &Kafka, topics: &[String], group: &str) -> Result<(), Error> {
    let (mut partitions, committed) = tokio::try_join!(kafka.partitions(topics), kafka.committed(group))?;
    partitions.retain(|partition| !committed.keys().any(|known| known.topic == partition.topic));
    if !partitions.is_empty() {
        let ends = kafka.offsets(&partitions, OffsetSpec::Latest).await?;
        // Kafka refuses the commit if the group has members. The topic is then read from its start, which loses
        // nothing.
        kafka
            .client
            .admin()
            .alter_consumer_group_offsets(group, ends, AlterConsumerGroupOffsetsOptions::default())
            .await
            .map_err(Error::of)?;
    }
    Ok(())
}

async fn fetch(consumer: &Consumer, lanes: &Arc<Lanes>) -> Result<(), Error> {
    loop {
        // Polling goes on while partitions are paused, or the group would drop this member.
        let records = consumer.poll(Duration::from_millis(50)).await.map_err(Error::of)?;
        let is_idle = records.is_empty();
        lanes.add(records);
        if is_idle {
            pass_over_markers(consumer, lanes).await;
        }
        for (partition, pause) in lanes.changes_of_pace() {
            if pause {
                consumer.pause(&partition.topic, &[partition.partition]).await;
            } else {
                consumer.resume(&partition.topic, &[partition.partition]).await;
            }
        }
        // With every partition paused a poll returns at once, and would leave no time for delivery.
        if is_idle || lanes.is_overfull() {
            sleep(Duration::from_millis(5)).await;
        }
    }
}

/// The marks that end transactions, and aborted records, take offsets but are never handed out. Left
/// uncommitted they would count as lag, and keep the function awake.
async fn pass_over_markers(consumer: &Consumer, lanes: &Lanes) {
    for (topic, partitions) in consumer.assignment().await {
        for partition in partitions {
            if let Some(position) = consumer.position(&topic, partition).await {
                lanes.reach((topic.as_str().into(), partition), position);
            }
        }
    }
}

async fn watch_brokers(kafka: &Kafka, topics: &[String]) -> Result<(), Error> {
    loop {
        sleep(CHECK_PERIOD).await;
        timeout(TIMEOUT, kafka.partitions(topics))
            .await
            .map_err(|_| Error::of("the brokers do not answer"))??;
    }
}

async fn commit(consumer: &Consumer, lanes: &Lanes) {
    let offsets = lanes.uncommitted();
    let wanted = offsets.iter().map(|(partition, offset)| (partition, OffsetAndMetadata::new(*offset)));
    // A commit fails during a rebalance, and is tried again later.
    if !offsets.is_empty() && consumer.commit_offsets(wanted.collect::<Vec<_>>()).await.is_ok() {
        lanes.mark_committed(&offsets);
    }
}
