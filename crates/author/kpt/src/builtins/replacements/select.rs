//! kustomize's resource selectors.

use anyhow::{Context, Result};
use funi_yaml::Node;

use crate::builtins::config::text;
use crate::krm::Resource;

pub(super) struct Select {
    /// The group, version, kind, name and namespace. An empty part matches anything.
    identity: Vec<String>,
    requirements: Vec<Requirement>,
}

/// One term of a label selector, such as `tier in (a, b)` or `!canary`.
struct Requirement {
    /// The map to look in: `labels` or `annotations`.
    map: &'static str,
    key: String,
    /// The accepted values. If it is empty, any value is accepted.
    values: Vec<String>,
    negated: bool,
}

impl Select {
    pub(super) fn read(node: &Node) -> Result<Self> {
        let identity = ["group", "version", "kind", "name", "namespace"].iter().map(|key| text(node, key));
        let mut requirements = Vec::new();
        for (key, map) in [("labelSelector", "labels"), ("annotationSelector", "annotations")] {
            let selector = text(node, key)?;
            let mut in_set = false;
            let terms = selector.split(|c| {
                in_set = c == '(' || in_set && c != ')';
                c == ',' && !in_set
            });
            for term in terms.map(str::trim).filter(|term| !term.is_empty()) {
                requirements.push(
                    Requirement::parse(map, term)
                        .with_context(|| format!("cannot read `{term}` in {key}"))?,
                );
            }
        }
        Ok(Self { identity: identity.collect::<Result<_>>()?, requirements })
    }

    fn has_identity(&self, item: &Resource) -> bool {
        let namespace = if item.namespace().is_empty() { "default" } else { item.namespace() };
        let actual = [item.group(), item.version(), item.kind(), item.name(), namespace];
        self.identity.iter().zip(actual).all(|(wanted, actual)| wanted.is_empty() || wanted == actual)
    }

    fn meets_requirements(&self, item: &Resource) -> bool {
        self.requirements.iter().all(|requirement| requirement.holds(item))
    }

    pub(super) fn matches(&self, item: &Resource) -> bool {
        self.has_identity(item) && self.meets_requirements(item)
    }

    /// Whether this selector, used in `reject`, excludes the item. A match of either the identity
    /// or the requirements is enough.
    pub(super) fn rejects(&self, item: &Resource) -> bool {
        self.identity.iter().any(|part| !part.is_empty()) && self.has_identity(item)
            || !self.requirements.is_empty() && self.meets_requirements(item)
    }
}

impl Requirement {
    fn parse(map: &'static str, term: &str) -> Option<Self> {
        let operators = [("!=", true), ("==", false), ("=", false), (" notin ", true), (" in ", false)];
        let found = operators.into_iter().find_map(|(sign, negated)| Some((term.split_once(sign)?, negated)));
        let (key, values, negated) = match found {
            Some(((key, values), negated)) => {
                let values = values.trim().trim_start_matches('(').trim_end_matches(')').split(',');
                (key.trim(), values.map(|value| value.trim().into()).collect(), negated)
            }
            None => (term.trim_start_matches('!').trim(), Vec::new(), term.starts_with('!')),
        };
        (!key.is_empty() && !key.contains([' ', '(', '<', '>'])).then(|| Self {
            map,
            key: key.into(),
            values,
            negated,
        })
    }

    fn holds(&self, item: &Resource) -> bool {
        let value = item.node.at(&["metadata", self.map, &self.key]).and_then(Node::text);
        value.is_some_and(|value| self.values.is_empty() || self.values.iter().any(|it| *it == value))
            != self.negated
    }
}
