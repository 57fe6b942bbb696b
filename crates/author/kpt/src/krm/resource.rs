//! A resource, and where it is kept.

use std::sync::Arc;

use funi_yaml::{Document, Layout, Node};

use crate::krm::File;

#[derive(Clone, Debug)]
pub struct Resource {
    /// The values, without the annotations that say where the resource is kept.
    pub node: Node,
    /// The folder of the package that owns it, from the root package, whose own is empty.
    pub package: Arc<str>,
    /// Its file, from that folder.
    pub path: Option<Arc<str>>,
    /// Its position in that file.
    pub index: Option<usize>,
    pub(crate) origin: Option<Origin>,
    /// Whether lists are indented, if the resource has no text to show it.
    pub(crate) wide_lists: bool,
}

/// The text that a resource was read from.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub(crate) file: Arc<File>,
    pub(crate) document: usize,
    /// Whether the document is a `List`, and the resource one of its items.
    pub(crate) in_list: bool,
}

impl Resource {
    /// A resource of `package` that has no file yet.
    pub fn new(node: Node, package: Arc<str>) -> Self {
        Self { node, package, path: None, index: None, origin: None, wide_lists: false }
    }

    /// The string at `keys`, or an empty one.
    pub fn text(&self, keys: &[&str]) -> &str {
        self.node.at(keys).and_then(Node::as_str).unwrap_or_default()
    }

    pub fn api_version(&self) -> &str {
        self.text(&["apiVersion"])
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version().rsplit_once('/').map_or("", |(group, _)| group)
    }

    pub fn version(&self) -> &str {
        self.api_version().rsplit('/').next().unwrap_or_default()
    }

    pub fn kind(&self) -> &str {
        self.text(&["kind"])
    }

    pub fn name(&self) -> &str {
        self.text(&["metadata", "name"])
    }

    pub fn namespace(&self) -> &str {
        self.text(&["metadata", "namespace"])
    }

    /// An annotation's text, even if it was written without the quotes that it needs.
    pub fn annotation(&self, key: &str) -> Option<std::borrow::Cow<'_, str>> {
        self.node.at(&["metadata", "annotations", key])?.text()
    }

    /// Its file, from the root package.
    pub fn full_path(&self) -> String {
        let path = self.path.as_deref().unwrap_or_default();
        if self.package.is_empty() { path.into() } else { format!("{}/{path}", self.package) }
    }

    /// Makes the resource the root package's, in the same file.
    pub fn move_to_root_package(&mut self) {
        if !self.package.is_empty() {
            self.path = Some(self.full_path().into());
            self.package = Arc::default();
        }
    }

    /// The file of a resource that was given none.
    pub fn default_path(&self) -> String {
        let name = format!("{}_{}.yaml", self.kind().to_lowercase(), self.name());
        if self.namespace().is_empty() { name } else { format!("{}/{name}", self.namespace()) }
    }

    /// Names the resource in a message.
    pub fn describe(&self) -> String {
        let file = self.path.as_ref().map(|_| format!("{}: ", self.full_path())).unwrap_or_default();
        format!("{file}{} `{}`", self.kind(), self.name())
    }

    /// The document that holds this resource and no other.
    pub(crate) fn document(&self) -> Option<&Document> {
        self.origin
            .as_ref()
            .filter(|origin| !origin.in_list)
            .map(|origin| &origin.file.documents[origin.document])
    }

    pub(crate) fn layout(&self) -> Layout {
        match &self.origin {
            Some(origin) => origin.file.documents[origin.document].layout(),
            None if self.wide_lists => Layout::WIDE,
            None => Layout::COMPACT,
        }
    }
}

/// The first field that `node`, in the file `path`, lacks to be a resource.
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

/// The items of a `List` or `ResourceList`.
pub(crate) fn list_items(node: &Node) -> Option<&[Node]> {
    let items = matches!(node.get("kind")?.as_str()?, "List" | "ResourceList").then(|| node.get("items"))?;
    items.filter(|items| !items.is_null()).map_or(Some(&[]), |items| items.as_seq().map(|items| &items[..]))
}
