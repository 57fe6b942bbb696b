//! Recognises resources, and lists of them, among YAML documents.

use funi_yaml::Node;

/// Returns the first required field that `node` lacks, or `None` if it is a resource. `path` is the
/// file that holds it.
pub fn missing_identity(node: &Node, path: &str) -> Option<&'static str> {
    let text = |keys: &[&str]| {
        node.at(keys).filter(|value| !value.is_null()).and_then(Node::text).unwrap_or_default()
    };
    let (api_version, kind) = (text(&["apiVersion"]), text(&["kind"]));
    let is_kustomization = api_version.starts_with("kustomize.config.k8s.io")
        || api_version.is_empty() && kind == "Kustomization"
        || matches!(path.rsplit('/').next(), Some("kustomization.yaml" | "kustomization.yml"));
    match () {
        () if is_kustomization && node.as_map().is_some() => None,
        () if api_version.is_empty() => Some("apiVersion"),
        () if kind.is_empty() => Some("kind"),
        () if text(&["metadata", "name"]).is_empty() && text(&["metadata", "generateName"]).is_empty() => {
            Some("metadata.name")
        }
        () => None,
    }
}

/// Returns the items of a `List` or `ResourceList`.
pub(crate) fn list_items(node: &Node) -> Option<&[Node]> {
    let items = matches!(node.get("kind")?.as_str()?, "List" | "ResourceList").then(|| node.get("items"))?;
    items.filter(|items| !items.is_null()).map_or(Some(&[]), |items| items.as_seq().map(|items| &items[..]))
}
