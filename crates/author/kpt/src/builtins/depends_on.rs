//! The `depends-on` annotation, which names the resources that must be applied first.

use crate::krm::Resource;

const PATH: [&str; 3] = ["metadata", "annotations", "config.kubernetes.io/depends-on"];

/// A dependency, written `GROUP/namespaces/NAMESPACE/KIND/NAME`, or `GROUP/KIND/NAME` if it has no
/// namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub(crate) group: String,
    pub(crate) namespace: String,
    pub(crate) kind: String,
    pub(crate) name: String,
}

impl Target {
    pub(crate) fn of(resource: &Resource) -> Self {
        Self::new([resource.group(), resource.namespace(), resource.kind(), resource.name()])
    }

    fn new(parts: [&str; 4]) -> Self {
        let [group, namespace, kind, name] = parts.map(String::from);
        Self { group, namespace, kind, name }
    }

    fn parse(text: &str) -> Option<Self> {
        match text.split('/').collect::<Vec<_>>()[..] {
            [group, "namespaces", namespace, kind, name] => Some(Self::new([group, namespace, kind, name])),
            [group, kind, name] => Some(Self::new([group, "", kind, name])),
            _ => None,
        }
    }

    fn text(&self) -> String {
        let Self { group, namespace, kind, name } = self;
        if namespace.is_empty() {
            format!("{group}/{kind}/{name}")
        } else {
            format!("{group}/namespaces/{namespace}/{kind}/{name}")
        }
    }
}

pub(crate) fn is_used_by(resource: &Resource) -> bool {
    resource.node.at(&PATH).is_some()
}

/// Replaces each dependency for which `follow` returns a new one.
pub(crate) fn update(resource: &mut Resource, mut follow: impl FnMut(Target) -> Option<Target>) {
    let update = |part: &str| match Target::parse(part.trim()).and_then(&mut follow) {
        Some(target) => part.replace(part.trim(), &target.text()),
        None => part.into(),
    };
    let new = resource.text(&PATH).split(',').map(update).collect::<Vec<_>>().join(",");
    if new != resource.text(&PATH)
        && let Some(annotation) = resource.node.at_mut(&PATH)
    {
        annotation.set(new);
    }
}
