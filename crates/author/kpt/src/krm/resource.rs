//! A resource, and where it is stored.

use std::sync::Arc;

use funi_yaml::{Document, Layout, Node};

use crate::krm::File;
use crate::krm::identity::list_items;

#[derive(Clone, Debug)]
pub struct Resource {
    /// The resource's content, without the annotations that give its location.
    pub node: Node,
    /// The folder of the package that owns the resource, relative to the root package. It is empty
    /// for the root.
    pub package: Arc<str>,
    /// The resource's file, relative to `package`.
    pub path: Option<Arc<str>>,
    /// The resource's position in its file.
    pub index: Option<usize>,
    pub(crate) origin: Option<Origin>,
    /// Whether to indent lists. It is used only if there is no original text to take the style
    /// from.
    pub(crate) wide_lists: bool,
}

/// The text that a resource was read from.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub(crate) file: Arc<File>,
    pub(crate) document: usize,
    /// Whether the resource is an item of a `List` document.
    pub(crate) in_list: bool,
}

impl Resource {
    /// Creates a resource of `package` that has no file yet.
    pub fn new(node: Node, package: Arc<str>) -> Self {
        Self { node, package, path: None, index: None, origin: None, wide_lists: false }
    }

    /// Returns the string at `keys`, or an empty string if there is none.
    pub fn text(&self, keys: &[&str]) -> &str {
        self.node.at(keys).and_then(Node::as_str).unwrap_or_default()
    }

    /// Returns each document of a file, or the items of a document that is a `List`. They need not
    /// be valid resources.
    pub(crate) fn all_in(file: &Arc<File>, package: &Arc<str>) -> impl Iterator<Item = Self> {
        let roots =
            file.documents.iter().enumerate().filter_map(|(index, document)| Some((index, document.root()?)));
        roots.flat_map(move |(document, root)| {
            let items = list_items(root);
            items.unwrap_or(std::slice::from_ref(root)).iter().map(move |node| Self {
                origin: Some(Origin { file: Arc::clone(file), document, in_list: items.is_some() }),
                ..Self::new(node.clone(), Arc::clone(package))
            })
        })
    }

    pub fn api_version(&self) -> &str {
        self.text(&["apiVersion"])
    }

    /// Returns the API group, which is empty for the core group.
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

    /// Returns an annotation's text, even if it was written as an unquoted number or boolean.
    pub fn annotation(&self, key: &str) -> Option<std::borrow::Cow<'_, str>> {
        self.node.at(&["metadata", "annotations", key])?.text()
    }

    /// Returns the resource's file, relative to the root package.
    pub fn full_path(&self) -> String {
        let path = self.path.as_deref().unwrap_or_default();
        if self.package.is_empty() { path.into() } else { format!("{}/{path}", self.package) }
    }

    /// Transfers the resource to the root package, without changing which file it is in.
    pub fn move_to_root_package(&mut self) {
        if !self.package.is_empty() {
            self.path = Some(self.full_path().into());
            self.package = Arc::default();
        }
    }

    /// Returns the file for a resource that has no path.
    pub fn default_path(&self) -> String {
        let name = format!("{}_{}.yaml", self.kind().to_lowercase(), self.name());
        if self.namespace().is_empty() { name } else { format!("{}/{name}", self.namespace()) }
    }

    /// Names the resource in a message.
    pub fn describe(&self) -> String {
        let file = self.path.as_ref().map(|_| format!("{}: ", self.full_path())).unwrap_or_default();
        format!("{file}{} `{}`", self.kind(), self.name())
    }

    /// Returns the document that the resource was read from, unless that was a `List`.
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
