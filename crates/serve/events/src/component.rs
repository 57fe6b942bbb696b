//! A function's components with their secrets filled in, and connections to their brokers.

use std::sync::Arc;

use funi_backend::Store;
use funi_model::{Channel, Component, Id, Setting};
use tokio::sync::Mutex;

use crate::brokers::{Broker, Error, Kind, Settings};

/// An input's or output's `params` override its component's metadata. Secrets are read each time, so a new connection
/// gets a rotated value.
pub(crate) async fn settings(
    store: &dyn Store,
    function: &Id,
    component: &Component,
    channel: &Channel,
) -> Result<Settings, Error> {
    let mut pairs = Vec::new();
    for (name, setting) in &component.metadata {
        pairs.push(match setting {
            Setting::Text(text) => (name, text.clone()),
            Setting::Secret { name: secret, key } => {
                let found = store
                    .secret(&Id::new(secret, &function.namespace))
                    .await
                    .map_err(|error| Error(error.to_string()))?;
                let mut files =
                    found.ok_or_else(|| Error(format!("secret `{secret}` does not exist")))?.files;
                let value = files
                    .remove(key)
                    .ok_or_else(|| Error(format!("secret `{secret}` has no key `{key}`")))?;
                (name, String::from_utf8_lossy(&value).trim_end_matches(['\r', '\n']).to_owned())
            }
        });
    }
    Ok(pairs.into_iter().chain(channel.metadata.iter().map(|(name, value)| (name, value.clone()))).collect())
}

type Connection = (Arc<dyn Broker>, Arc<Settings>);

/// A connection that is made when it is first needed, and again after it has failed.
#[derive(Default)]
pub(crate) struct Link(Mutex<Option<Connection>>);

impl Link {
    /// Runs `work`. If it fails on a connection that was made earlier, it is run once more on a new one.
    pub(crate) async fn with<T, Connect, Work>(
        &self,
        kind: Kind,
        settings: impl Fn() -> Connect,
        work: impl Fn(Arc<dyn Broker>, Arc<Settings>) -> Work,
    ) -> Result<T, Error>
    where
        Connect: Future<Output = Result<Settings, Error>>,
        Work: Future<Output = Result<T, Error>>,
    {
        let mut may_retry = true;
        loop {
            let mut link = self.0.lock().await;
            may_retry &= link.is_some();
            let (broker, settings) = if let Some(connected) = &*link {
                connected.clone()
            } else {
                let settings = settings().await?;
                link.insert((kind.connect(settings.clone()).await?, Arc::new(settings))).clone()
            };
            drop(link);
            let outcome = work(Arc::clone(&broker), settings).await;
            if outcome.is_err() {
                self.0.lock().await.take_if(|(known, _)| Arc::ptr_eq(known, &broker));
            }
            if outcome.is_ok() || !std::mem::take(&mut may_retry) {
                return outcome;
            }
        }
    }
}
