//! The body of a deployment through OpenFaaS's REST API.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::openfaas::{Names, translate};
use crate::name::{self, validate_name};
use crate::report::{Diagnostic, Faults};
use crate::resource::identify;
use crate::schema::RESOURCES;
use crate::source::Source;
use crate::tree::shape::Shape::{self, Open, Word};
use crate::tree::shape::{optional, required};
use crate::tree::{Value, yaml};
use crate::workload::Workload;

/// Go's clients send `null` for an empty map or list, so each is optional.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Deployment {
    pub service: String,
    pub image: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env_process: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env_vars: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub constraints: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secrets: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
    /// Quantities by resource: `memory`, `cpu`, `nvidia.com/gpu` and so on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<BTreeMap<String, String>>,
    pub read_only_root_filesystem: bool,
}

/// One line for each fault, which starts with its field.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct InvalidDeployment(pub Vec<String>);

/// The fields whose Rust types leave something to check.
const DEPLOYMENT: Shape = Open(&[
    required("service", Word),
    required("image", Word),
    optional("limits", RESOURCES),
    optional("requests", RESOURCES),
]);

impl Deployment {
    pub fn to_workload(&self) -> Result<Workload, InvalidDeployment> {
        // As text it has spans, from which faults learn their fields.
        let text = serde_json::to_string(self).map_err(|error| InvalidDeployment(vec![error.to_string()]))?;
        let parsed = yaml::parse(&Arc::new(Source::detached("deployment", escape_for_yaml(&text))));
        let mut faults = Faults::default();
        parsed.faults.into_iter().for_each(|fault| faults.add(fault));
        let workload = parsed.documents.first().and_then(|document| read(document, &mut faults));
        let diagnostics = faults.finish(&parsed.documents);
        let errors: Vec<_> =
            diagnostics.iter().filter(|found| found.is_error()).map(Diagnostic::summary).collect();
        workload.filter(|_| errors.is_empty()).ok_or(InvalidDeployment(errors))
    }
}

/// JSON leaves bare some characters that YAML refuses, or reads as line breaks.
fn escape_for_yaml(json: &str) -> String {
    let is_special = |character: char| {
        character.is_control()
            || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    let escape = |character| {
        if is_special(character) { format!("\\u{:04x}", u32::from(character)) } else { character.into() }
    };
    if json.contains(is_special) { json.chars().map(escape).collect() } else { json.to_owned() }
}

fn read(document: &Value, faults: &mut Faults) -> Option<Workload> {
    const NAMES: Names =
        Names { process: "envProcess", environment: "envVars", read_only_root: "readOnlyRootFilesystem" };
    let given = DEPLOYMENT.conform(document, faults);
    let name = given.get("service")?;
    name::check(name, validate_name, faults);
    let id = identify(name, given.get("namespace"), faults)?;
    Some(translate(id, &given, &NAMES, faults).0)
}
