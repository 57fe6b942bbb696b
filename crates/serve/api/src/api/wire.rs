//! The JSON of the API, for its server and its client alike.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

type Texts = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FunctionStatus {
    pub name: String,
    pub namespace: String,
    pub image: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env_process: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env_vars: Option<Texts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub constraints: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secrets: Option<Vec<String>>,
    pub labels: Option<Texts>,
    pub annotations: Option<Texts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<Texts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<Texts>,
    pub read_only_root_filesystem: bool,
    pub replicas: u32,
    pub available_replicas: u32,
    pub invocation_count: Option<serde_json::Number>,
    pub created_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<FunctionUsage>,
    /// What runs, where that is not the image: a handler's language, or a process's command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// The file that declares it, if it is not the API's to change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Why it cannot start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stalled: Option<String>,
    /// What is wrong with its inputs, outputs and triggers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub event_faults: Vec<String>,
}

impl FunctionStatus {
    pub fn state(&self) -> State {
        State::of(
            self.replicas,
            self.available_replicas,
            self.stalled.is_some(),
            !self.event_faults.is_empty(),
        )
    }
}

/// In the order of their need for attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Stalled,
    /// It serves, but not as it is declared.
    Degraded,
    Starting,
    Ready,
    Asleep,
}

impl State {
    pub(super) fn of(desired: u32, available: u32, is_stalled: bool, has_faults: bool) -> Self {
        match available {
            0 if is_stalled => Self::Stalled,
            _ if is_stalled || has_faults => Self::Degraded,
            0 if desired == 0 => Self::Asleep,
            0 => Self::Starting,
            _ => Self::Ready,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FunctionUsage {
    /// In millicores.
    pub cpu: f64,
    pub total_memory_bytes: f64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Removal {
    pub function_name: String,
    pub namespace: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Scale {
    pub(super) namespace: Option<String>,
    /// Go's clients leave out a zero.
    #[serde(default)]
    pub(super) replicas: u32,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Secret {
    pub name: String,
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// In base64. It beats `value`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw_value: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LogMessage {
    pub name: String,
    pub namespace: String,
    pub instance: String,
    pub timestamp: Timestamp,
    pub text: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueStatus {
    pub name: String,
    pub namespace: String,
    pub pending: u64,
    pub dead_letters: u64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeadLetter {
    pub call_id: String,
    /// `METHOD TARGET`.
    pub request: String,
    pub attempts: u32,
    pub reason: String,
    pub time: Timestamp,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Count {
    pub count: u64,
}

#[test]
fn a_function_whose_new_version_does_not_start_is_degraded() {
    let stalled =
        FunctionStatus { replicas: 1, stalled: Some("it ended".into()), ..FunctionStatus::default() };
    assert_eq!(stalled.state(), State::Stalled);
    assert_eq!(FunctionStatus { available_replicas: 1, ..stalled }.state(), State::Degraded);
}
