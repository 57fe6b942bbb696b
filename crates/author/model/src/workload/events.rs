//! What delivers to a function, what it may send to, and what scales it.

use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Events {
    /// Those that an input or output names, by name.
    pub components: BTreeMap<String, Component>,
    pub inputs: Vec<Channel>,
    pub outputs: Vec<Channel>,
    pub scalers: Vec<Scaler>,
    /// How often scalers are read.
    pub polling_interval: Option<Duration>,
    /// For a message from a broker. Every failure is retried, whatever `codes` has.
    pub retry: super::Retry,
    pub delivery: Delivery,
    /// Cron expressions from OpenFaaS's `topic: cron-function` and `schedule`.
    pub schedules: Vec<String>,
    /// The other topics of OpenFaaS's `topic` annotation.
    pub topics: Vec<String>,
}

/// A Dapr component.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Component {
    /// Such as `bindings.cron` or `pubsub.kafka`.
    pub kind: String,
    pub version: String,
    pub metadata: BTreeMap<String, Setting>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    Text(String),
    /// A key of a secret in the function's namespace.
    Secret {
        name: String,
        key: String,
    },
}

impl Setting {
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

/// An input or output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Channel {
    pub name: String,
    /// A key of `Events::components`.
    pub component: String,
    /// Always given for a pub/sub component.
    pub topic: Option<String>,
    pub operation: Option<String>,
    pub metadata: BTreeMap<String, String>,
}

/// A KEDA scaler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scaler {
    pub name: Option<String>,
    /// Such as `kafka`.
    pub kind: String,
    pub metadata: BTreeMap<String, String>,
}

/// How an event reaches the function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// `POST /`, with CloudEvents attributes as headers.
    Http,
    DaprHttp,
    DaprGrpc,
}
