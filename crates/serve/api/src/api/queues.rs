//! Queues and their dead letters. A function's dead letters outlive it, so none of these needs it to exist.

use funi_backend::Backlog;
use funi_model::Id;

use super::Api;
use super::call::{Answer, Call, json};
use super::wire::{Count, DeadLetter, QueueStatus};

const MOST_LISTED: usize = 1000;

impl Api {
    pub(super) async fn list_queues(&self) -> Answer {
        let status = |(Id { name, namespace }, backlog): (Id, Backlog)| QueueStatus {
            name,
            namespace,
            pending: backlog.pending,
            dead_letters: backlog.dead,
        };
        json(&self.backend.queue.backlogs().await.into_iter().map(status).collect::<Vec<_>>())
    }

    pub(super) async fn list_dead_letters(&self, name: &str, call: &Call) -> Answer {
        let most = call.parsed("limit")?.unwrap_or(MOST_LISTED).min(MOST_LISTED);
        let letters = self.backend.queue.dead_letters(&call.function(name, None), most).await?;
        let listed = |funi_backend::DeadLetter { id, request_line, attempts, reason, time }| DeadLetter {
            call_id: id.to_string(),
            request: request_line,
            attempts,
            reason,
            time,
        };
        json(&letters.into_iter().map(listed).collect::<Vec<_>>())
    }

    pub(super) async fn replay(&self, name: &str, call: &Call) -> Answer {
        let function = self.existing(&call.function(name, None))?.id.clone();
        json(&Count { count: self.backend.queue.replay(&function, call.parsed("callId")?).await? })
    }

    pub(super) async fn discard(&self, name: &str, call: &Call) -> Answer {
        json(&Count {
            count: self.backend.queue.discard(&call.function(name, None), call.parsed("callId")?).await?,
        })
    }
}
