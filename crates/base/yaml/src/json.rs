//! Conversion to and from `serde_json`.

use serde::ser::{Serialize, Serializer};
use serde_json::Value as Json;

use crate::{Map, Node, Seq, Value};

impl Node {
    /// Converts the value to JSON. Infinity and NaN, which JSON lacks, become strings of their YAML
    /// text.
    pub fn to_json(&self) -> Json {
        match self.value() {
            Value::Null => Json::Null,
            Value::Bool(value) => (*value).into(),
            Value::Int(value) => (*value).into(),
            Value::Float(value) => self.json_number(*value).map_or_else(|| self.text().into(), Json::Number),
            Value::String(text) => text.as_str().into(),
            Value::Seq(seq) => seq.iter().map(Self::to_json).collect(),
            Value::Map(map) => map.iter().map(|(key, value)| (key.as_str(), value.to_json())).collect(),
        }
    }

    /// Converts a float to a JSON number, keeping its original digits if they are valid JSON.
    fn json_number(&self, value: f64) -> Option<serde_json::Number> {
        self.spelling().and_then(|text| text.parse().ok()).or_else(|| serde_json::Number::from_f64(value))
    }
}

impl From<&Json> for Node {
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::NULL,
            Json::Bool(value) => (*value).into(),
            Json::Number(number) => Self::plain(&number.to_string()),
            Json::String(text) => text.as_str().into(),
            Json::Array(elements) => elements.iter().collect::<Seq>().into(),
            Json::Object(entries) => {
                entries.iter().map(|(key, value)| (key.as_str(), value)).collect::<Map>().into()
            }
        }
    }
}

impl From<Json> for Node {
    fn from(json: Json) -> Self {
        Self::from(&json)
    }
}

/// Serialises the same value as [`Node::to_json`], without copying the tree.
impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.value() {
            Value::String(text) => serializer.serialize_str(text),
            Value::Seq(seq) => serializer.collect_seq(seq),
            Value::Map(map) => serializer.collect_map(map.iter().map(|(key, value)| (key.as_str(), value))),
            _ => self.to_json().serialize(serializer),
        }
    }
}
