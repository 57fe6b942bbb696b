//! The senders behind a watch.

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

/// A stream that gives the present state first, and then every change to it, in order.
pub type Watch<T> = tokio::sync::mpsc::UnboundedReceiver<T>;

/// The owner keeps this under the same lock as the state that it reports, so that a watcher misses no change and
/// sees none twice.
pub struct Watchers<T>(Vec<UnboundedSender<T>>);

impl<T> Default for Watchers<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone> Watchers<T> {
    pub fn add(&mut self, present: impl IntoIterator<Item = T>) -> Watch<T> {
        let (sender, watch) = unbounded_channel();
        for item in present {
            // Sending cannot fail, because this function still holds the receiver.
            let _ = sender.send(item);
        }
        self.0.push(sender);
        watch
    }

    pub fn send(&mut self, item: &T) {
        self.0.retain(|watcher| watcher.send(item.clone()).is_ok());
    }
}
