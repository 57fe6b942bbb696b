//! The senders behind a watch.

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::Watch;

/// Kept under the same lock as the state that it reports, so a watcher misses nothing and sees nothing twice.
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
            // The receiver is right here.
            let _ = sender.send(item);
        }
        self.0.push(sender);
        watch
    }

    pub fn send(&mut self, item: &T) {
        self.0.retain(|watcher| watcher.send(item.clone()).is_ok());
    }
}
