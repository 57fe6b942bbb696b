//! Keeps each partition in order: its next record is delivered only once the previous one is acknowledged.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use krafka::ConsumerRecord;
use krafka::consumer::{ConsumerRebalanceListener, TopicPartition};
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;

use crate::brokers::{Message, Received};

/// A partition is paused when this much of it has been read ahead, and resumed when half is left.
const LANE_BYTES: usize = 2 << 20;
const RECORD_OVERHEAD: usize = 256;
/// All partitions are paused when this much has been read ahead in total.
const TOTAL_BYTES: usize = 64 << 20;

type Key = (Arc<str>, i32);

pub(super) struct Lanes {
    lanes: Mutex<HashMap<Key, Lane>>,
    out: UnboundedSender<Received>,
}

#[derive(Default)]
struct Lane {
    waiting: VecDeque<ConsumerRecord>,
    bytes: usize,
    /// The offset that is being delivered. It is kept over a rebalance, so that no second delivery starts beside it.
    in_flight: Option<i64>,
    /// Whether that delivery began before a rebalance. Another member may have gone further, so its offset is not
    /// committed.
    is_stale: bool,
    is_paused: bool,
    /// The offset after the last acknowledged one, until that is committed.
    uncommitted: Option<i64>,
    /// The consumer's position when the lane was last seen to be empty.
    reached: i64,
}

fn size(record: &ConsumerRecord) -> usize {
    RECORD_OVERHEAD + record.value.as_ref().map_or(0, bytes::Bytes::len)
}

fn partition((topic, partition): &Key) -> TopicPartition {
    TopicPartition::new(&**topic, *partition)
}

impl Lanes {
    pub(super) fn new(out: UnboundedSender<Received>) -> Self {
        Self { lanes: Mutex::default(), out }
    }

    pub(super) fn add(self: &Arc<Self>, records: Vec<ConsumerRecord>) {
        let mut lanes = self.lanes.lock();
        for record in records {
            let lane = lanes.entry((Arc::clone(&record.topic), record.partition)).or_default();

            lane.bytes += size(&record);
            lane.waiting.push_back(record);
            self.hand_out(lane);
        }
    }

    fn hand_out(self: &Arc<Self>, lane: &mut Lane) {
        let Some(record) = lane.waiting.pop_front_if(|_| lane.in_flight.is_none()) else { return };
        lane.bytes -= size(&record);
        lane.in_flight = Some(record.offset);
        let (lanes, key) = (Arc::clone(self), (Arc::clone(&record.topic), record.partition));
        // The receiver is gone only if the subscription is closing.
        let _ = self.out.send(Received {
            message: message(record),
            acknowledge: Box::new(move || lanes.acknowledge(&key)),
        });
    }

    fn acknowledge(self: &Arc<Self>, key: &Key) {
        if let Some(lane) = self.lanes.lock().get_mut(key) {
            let is_stale = std::mem::take(&mut lane.is_stale);
            lane.uncommitted = lane.in_flight.take().filter(|_| !is_stale).map(|offset| offset + 1);
            self.hand_out(lane);
        }
    }

    /// Every record before `position` has been added. If all are done, that is the offset to commit.
    pub(super) fn reach(&self, key: Key, position: i64) {
        let mut lanes = self.lanes.lock();
        let lane = lanes.entry(key).or_default();
        if lane.in_flight.is_none() && position > lane.reached {
            (lane.reached, lane.uncommitted) = (position, Some(position));
        }
    }

    pub(super) fn is_overfull(&self) -> bool {
        self.lanes.lock().values().map(|lane| lane.bytes).sum::<usize>() > TOTAL_BYTES
    }

    /// Returns the partitions to pause (`true`) or to resume (`false`).
    pub(super) fn changes_of_pace(&self) -> Vec<(TopicPartition, bool)> {
        let is_overfull = self.is_overfull();
        let change = |(key, lane): (&Key, &mut Lane)| {
            let pause = lane.bytes
                > if is_overfull {
                    0
                } else if lane.is_paused {
                    LANE_BYTES / 2
                } else {
                    LANE_BYTES
                };
            (std::mem::replace(&mut lane.is_paused, pause) != pause).then(|| (partition(key), pause))
        };
        self.lanes.lock().iter_mut().filter_map(change).collect()
    }

    pub(super) fn uncommitted(&self) -> Vec<(TopicPartition, i64)> {
        let lanes = self.lanes.lock();
        lanes.iter().filter_map(|(key, lane)| Some((partition(key), lane.uncommitted?))).collect()
    }

    pub(super) fn mark_committed(&self, offsets: &[(TopicPartition, i64)]) {
        self.each(offsets.iter().map(|(partition, _)| partition), |index, lane| {
            lane.uncommitted.take_if(|offset| *offset == offsets[index].1);
        });
    }

    fn each<'a>(
        &self,
        partitions: impl Iterator<Item = &'a TopicPartition>,
        change: impl Fn(usize, &mut Lane),
    ) {
        let mut lanes = self.lanes.lock();
        for (index, partition) in partitions.enumerate() {
            if let Some(lane) = lanes.get_mut(&(partition.topic.as_str().into(), partition.partition)) {
                change(index, lane);
            }
        }
    }
}

impl ConsumerRebalanceListener for Lanes {
    async fn on_partitions_assigned(&self, _: &[TopicPartition]) {}

    /// Forgets partitions that were taken away. Their next owner starts at the last commit.
    async fn on_partitions_revoked(&self, partitions: &[TopicPartition]) {
        self.each(partitions.iter(), |_, lane| {
            *lane = Lane {
                in_flight: lane.in_flight,
                is_paused: lane.is_paused,
                is_stale: lane.in_flight.is_some(),
                ..Lane::default()
            }
        });
    }

    async fn on_partitions_lost(&self, partitions: &[TopicPartition]) {
        self.on_partitions_revoked(partitions).await;
    }
}

fn message(record: ConsumerRecord) -> Message {
    let text = |value: Option<bytes::Bytes>| String::from_utf8_lossy(&value.unwrap_or_default()).into_owned();
    let place = [
        ("__topic", record.topic.to_string()),
        ("__partition", record.partition.to_string()),
        ("__offset", record.offset.to_string()),
    ];
    let headers = record.headers.into_iter().map(|(name, value)| (name, text(value)));
    Message {
        id: format!("{}-{}-{}", record.topic, record.partition, record.offset),
        topic: record.topic.to_string(),
        key: record.key,
        headers: headers.chain(place.map(|(name, value)| (name.to_owned(), value))).collect(),
        payload: record.value.unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

    use super::*;

    fn holding(offsets: &[i64]) -> (Arc<Lanes>, UnboundedReceiver<Received>) {
        let (out, received) = unbounded_channel();
        let lanes = Arc::new(Lanes::new(out));
        lanes.add(offsets.iter().map(|&offset| ConsumerRecord::new("t", 0, offset, None, None)).collect());
        (lanes, received)
    }

    fn offered(lanes: &Lanes) -> Option<i64> {
        lanes.uncommitted().pop().map(|(_, offset)| offset)
    }

    #[test]
    fn a_position_is_committed_only_once_all_before_it_is_acknowledged() {
        let (lanes, mut received) = holding(&[5, 6]);
        for expected in [None, Some(6), Some(9)] {
            lanes.reach(("t".into(), 0), 9);
            assert_eq!(offered(&lanes), expected);
            if let Ok(next) = received.try_recv() {
                (next.acknowledge)();
            }
        }
    }

    #[tokio::test]
    async fn an_acknowledgement_from_before_a_rebalance_does_not_move_the_group_back() {
        let (lanes, mut received) = holding(&[5, 6]);
        let partitions = [TopicPartition::new("t", 0)];
        lanes.on_partitions_revoked(&partitions).await;
        (received.try_recv().unwrap().acknowledge)();
        lanes.on_partitions_assigned(&partitions).await;
        assert_eq!(offered(&lanes), None);
        lanes.reach(("t".into(), 0), 100);
        assert_eq!(offered(&lanes), Some(100));
    }
}
