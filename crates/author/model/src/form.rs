//! What someone needs to know to give a template its values.

use serde::Serialize;
use serde_json::Value as Json;

use crate::function::declared_parameters;
use crate::lower::code::needs_this_machine;
use crate::remote::parse;
use crate::resource::Kind;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TemplateForm {
    pub name: String,
    pub parameters: Vec<ParameterForm>,
    /// Why no Function can be made from it through the API.
    pub obstacle: Option<&'static str>,
}

/// Values are given as the text that converts to them.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ParameterForm {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Option<&'static str>,
    pub description: Option<String>,
    /// The default. Without one the parameter is required.
    pub value: Option<String>,
    pub choices: Vec<String>,
    pub pattern: Option<String>,
    pub minimum: Option<f64>,
    pub maximum: Option<f64>,
}

impl TemplateForm {
    /// `None` for a resource of another kind.
    pub fn of(resource: &Json) -> Option<Self> {
        if resource["kind"] != Kind::Template.name() {
            return None;
        }
        let document = parse("template", resource).0.documents.pop()?;
        let spec = document.get("spec")?;
        let is_local = needs_this_machine(spec.get("functionSpec").unwrap_or(spec));
        let parameters = declared_parameters(spec);
        Some(Self {
            name: document.string_at("metadata.name")?,
            obstacle: match parameters {
                None => Some("its parameters have errors"),
                Some(_) => is_local.then_some("only files may declare a program of this machine"),
            },
            parameters: parameters.unwrap_or_default(),
        })
    }
}
