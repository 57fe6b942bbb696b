//! A function's log is those of its pods, merged.

use std::collections::HashMap;
use std::sync::Weak;
use std::time::Duration;

use funi_backend::{LogLine, LogQuery, ReplicaId};
use funi_model::Id;
use futures_util::future::join_all;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::LogParams;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::compat::FuturesAsyncReadCompatExt;

use crate::{Cluster, api};

/// The most lines of the past that are read from one pod.
const MOST_LINES: usize = 10_000;
const LONGEST_LINE: usize = 1 << 20;
/// How soon a new pod, or a container that has started again, is followed.
const POLL: Duration = Duration::from_millis(500);

pub(crate) fn read(cluster: Weak<Cluster>, function: Id, query: LogQuery) -> BoxStream<'static, LogLine> {
    let (sender, mut lines) = mpsc::channel(64);
    tokio::spawn(async move {
        let Some(cluster) = cluster.upgrade() else { return };
        let pods = Api::namespaced(cluster.client.clone(), &function.namespace);
        let reader = Reader { pods, container: function.name.clone(), sender: sender.clone() };
        let replicas = || {
            let names = cluster.read(&function, |namespace| {
                let started = namespace.pods.of(&function.name).filter(|(_, pod)| pod.address.is_some());
                Some(started.map(|(name, _)| ReplicaId(name.as_str().into())).collect::<Vec<_>>())
            });
            let mut names = names.unwrap_or_default();
            names.retain(|name| query.replica.as_ref().is_none_or(|wanted| wanted == name));
            names
        };
        tokio::select! {
            () = sender.closed() => {}
            () = reader.run(replicas, &query) => {}
        }
    });
    stream::poll_fn(move |context| lines.poll_recv(context)).boxed()
}

#[derive(Clone)]
struct Reader {
    pods: Api<Pod>,
    container: String,
    sender: mpsc::Sender<LogLine>,
}

impl Reader {
    async fn run(&self, replicas: impl Fn() -> Vec<ReplicaId>, query: &LogQuery) {
        let tail = query.tail.unwrap_or(MOST_LINES).min(MOST_LINES);
        let past =
            async |replica| self.lines(replica, query.since, Some(tail)).await.collect::<Vec<_>>().await;
        let mut lines = join_all(replicas().into_iter().map(past)).await.concat();
        lines.sort_by_key(|line| line.time);
        // For each pod, the time after which its lines are new. `None` while it is being followed.
        let mut read: HashMap<_, _> =
            lines.iter().map(|line| (line.replica.clone(), Some(line.time))).collect();
        for line in lines.drain(lines.len().saturating_sub(tail)..) {
            // The caller's leaving ends this whole future.
            let _ = self.sender.send(line).await;
        }
        if !query.follow {
            return;
        }
        let mut followers = JoinSet::new();
        loop {
            while let Some(Ok((replica, last))) = followers.try_join_next() {
                read.insert(replica, Some(last));
            }
            for replica in replicas() {
                let first = query.since.unwrap_or_default();
                if let Some(after) = read.insert(replica.clone(), None).unwrap_or(Some(first)) {
                    followers.spawn(self.clone().follow(replica, after));
                }
            }
            sleep(POLL).await;
        }
    }

    async fn follow(self, replica: ReplicaId, mut last: Timestamp) -> (ReplicaId, Timestamp) {
        let after = last.checked_add(Duration::from_nanos(1)).ok();
        let mut lines = self.lines(replica.clone(), after, None).await;
        while let Some(line) = lines.next().await {
            last = line.time;
            let _ = self.sender.send(line).await;
        }
        (replica, last)
    }

    /// The last `tail` lines; without it, all and then those to come. A pod that is gone has none.
    async fn lines(
        &self,
        replica: ReplicaId,
        since: Option<Timestamp>,
        tail: Option<usize>,
    ) -> BoxStream<'static, LogLine> {
        let params = LogParams {
            container: Some(self.container.clone()),
            timestamps: true,
            follow: tail.is_none(),
            tail_lines: tail.and_then(|tail| tail.try_into().ok()),
            // The API server takes whole seconds.
            since_time: since
                .and_then(|since| k8s_openapi::jiff::Timestamp::from_second(since.as_second()).ok()),
            ..LogParams::default()
        };
        let Ok(text) = api::call(self.pods.log_stream(&replica.0, &params)).await else {
            return stream::empty().boxed();
        };
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), LONGEST_LINE);
        let lines = FramedRead::new(text.compat(), codec).map_ok(move |line| {
            let line = String::from_utf8_lossy(&line);
            let (time, text) = line.split_once(' ')?;
            let time = time.parse().ok().filter(|time| since.is_none_or(|since| *time >= since))?;
            Some(LogLine { replica: replica.clone(), time, text: text.into() })
        });
        lines.filter_map(|line| std::future::ready(line.ok().flatten())).boxed()
    }
}
