//! Describes a template's parameters, so that a form can ask for their values.

use serde::Serialize;
use serde_json::Value as Json;

use crate::function::declared_parameters;
use crate::lower::code::needs_this_machine;
use crate::remote::parse;
use crate::resource::Kind;
use crate::template::params::ParameterForm;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TemplateForm {
    pub name: String,
    pub parameters: Vec<ParameterForm>,
    /// The reason why the API cannot create a Function from this template, if there is one.
    pub obstacle: Option<&'static str>,
}

impl TemplateForm {
    /// Describes a template. Returns `None` for a resource of another kind.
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
