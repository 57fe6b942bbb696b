//! The messages that a subscription holds: it bounds them, and gathers their acknowledgements.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;

use crate::brokers::{Error, MOST_HELD, Message, Received};

/// More messages are requested only once there is room for this many, so that each request brings a batch.
const LEAST_BATCH: usize = MOST_HELD / 3;

/// `Token` is what the broker wants back as the acknowledgement.
pub(crate) struct Held<Token> {
    state: Mutex<State<Token>>,
    out: UnboundedSender<Received>,
    has_acknowledged: Notify,
    has_room: Notify,
}

struct State<Token> {
    all: HashSet<Token>,
    acknowledged: Vec<Token>,
}

impl<Token: Clone + Eq + Hash + Send + 'static> Held<Token> {
    pub(crate) fn new(out: UnboundedSender<Received>) -> Arc<Self> {
        let state = Mutex::new(State { all: HashSet::new(), acknowledged: Vec::new() });
        Arc::new(Self { state, out, has_acknowledged: Notify::new(), has_room: Notify::new() })
    }

    /// Waits until there is room for a batch, and returns how many messages fit.
    pub(crate) async fn room(&self) -> usize {
        loop {
            let room = MOST_HELD.saturating_sub(self.state.lock().all.len());
            if room >= LEAST_BATCH {
                return room;
            }
            self.has_room.notified().await;
        }
    }

    /// Does nothing with a message that is held already.
    pub(crate) fn hand_out(self: &Arc<Self>, token: Token, message: Message) {
        if self.state.lock().all.insert(token.clone()) {
            let held = Arc::clone(self);
            let acknowledge = Box::new(move || {
                held.state.lock().acknowledged.push(token);
                held.has_acknowledged.notify_one();
            });
            // The receiver is gone only if the subscription is closing.
            let _ = self.out.send(Received { message, acknowledge });
        }
    }

    pub(crate) fn all(&self) -> Vec<Token> {
        self.state.lock().all.iter().cloned().collect()
    }

    pub(crate) async fn until_acknowledged(&self) {
        self.has_acknowledged.notified().await;
    }

    /// Sends the acknowledgements that have gathered. If sending fails or is cancelled, they are kept for the next
    /// call.
    pub(crate) async fn flush<Sent: Future<Output = Result<(), Error>>>(
        &self,
        send: impl FnOnce(Vec<Token>) -> Sent,
    ) -> Result<(), Error> {
        let batch = self.state.lock().acknowledged.clone();
        let count = batch.len();
        if count > 0 {
            send(batch).await?;
            let state = &mut *self.state.lock();
            for token in state.acknowledged.drain(..count) {
                state.all.remove(&token);
            }
            self.has_room.notify_one();
        }
        Ok(())
    }
}
