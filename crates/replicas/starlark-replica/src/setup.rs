//! What a replica is told about its function.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What a replica reads from its standard input. It writes one byte to its standard output once it listens.
#[derive(Debug, Serialize, Deserialize)]
pub struct Setup {
    pub file: String,
    pub source: String,
    pub params: serde_json::Map<String, serde_json::Value>,
    pub environment: BTreeMap<String, String>,
    pub socket: PathBuf,
}
