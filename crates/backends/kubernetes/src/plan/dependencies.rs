//! The objects whose changes call for a new plan.

use serde_json::Value;

use crate::kind::Kind;

/// The fields whose value names a `Binding`, a `PubSub` or a `Trigger`.
const COMPONENT_FIELDS: [&str; 4] = ["bindingRef", "pubsubRef", "triggerRef", "component"];

#[derive(Clone, Default)]
pub(crate) struct Dependencies {
    named: Vec<(Kind, String)>,
    has_all_components: bool,
}

impl Dependencies {
    pub(super) fn add(&mut self, kind: Kind, name: &str) {
        self.named.push((kind, name.into()));
    }

    /// A component's name may come from a parameter, so a function that uses any component depends on them all.
    pub(super) fn add_all_components(&mut self) {
        self.has_all_components = true;
    }

    pub(crate) fn includes(&self, kind: Kind, name: &str) -> bool {
        (self.has_all_components && Kind::COMPONENTS.contains(&kind))
            || self.named.iter().any(|dependency| dependency.0 == kind && dependency.1 == name)
    }
}

/// Looks at every depth, because a parameter's value may stand for any part of a spec.
pub(super) fn refers_to_components(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(refers_to_components),
        Value::Object(fields) => fields
            .iter()
            .any(|(name, field)| COMPONENT_FIELDS.contains(&name.as_str()) || refers_to_components(field)),
        _ => false,
    }
}
