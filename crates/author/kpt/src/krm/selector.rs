//! Selects the resources that a function receives.

use funi_yaml::{Map, Node};

use crate::krm::Resource;

/// Matches the resources that meet all of its conditions. An empty field sets no condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub namespace: String,
    pub labels: Vec<(String, String)>,
    pub annotations: Vec<(String, String)>,
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn matches(&self, resource: &Resource) -> bool {
        let is = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        let has = |node: &Node, field, pairs: &[(String, String)]| {
            pairs.iter().all(|(key, value)| {
                node.at(&["metadata", field, key]).and_then(Node::text).as_deref() == Some(value)
            })
        };
        is(&self.api_version, resource.api_version())
            && is(&self.kind, resource.kind())
            && is(&self.name, resource.name())
            && is(&self.namespace, resource.namespace())
            && has(&resource.node, "labels", &self.labels)
            && (self.annotations.is_empty()
                || has(&resource.with_location(), "annotations", &self.annotations))
    }

    /// Returns the selector in the form that a Kptfile uses.
    pub fn to_node(&self) -> Node {
        let texts = [
            ("apiVersion", &self.api_version),
            ("kind", &self.kind),
            ("name", &self.name),
            ("namespace", &self.namespace),
        ];
        let mut map: Map = texts
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(key, text)| (key, text.as_str()))
            .collect();
        for (key, pairs) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            if !pairs.is_empty() {
                map.insert(key, pairs.iter().cloned().collect::<Map>());
            }
        }
        map.into()
    }
}

/// Selects the resources that match any of `selectors` and none of `exclusions`. With no selectors,
/// only the exclusions apply.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub selectors: Vec<Selector>,
    pub exclusions: Vec<Selector>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.selectors.iter().chain(&self.exclusions).all(Selector::is_empty)
    }

    pub fn includes(&self, resource: &Resource) -> bool {
        (self.selectors.is_empty() || self.selectors.iter().any(|selector| selector.matches(resource)))
            && !self.exclusions.iter().any(|exclusion| !exclusion.is_empty() && exclusion.matches(resource))
    }
}
