//! Resources on standard input and output.

use std::sync::Arc;

use funi_yaml::{Layout, Map, Node, SourceId, emit_styled};

use crate::krm::resource::list_items;
use crate::krm::{Error, File, Finding, Resource, missing_identity};

/// A `ResourceList`, or a bare run of documents.
pub struct Stream {
    file: Arc<File>,
    package: Arc<str>,
}

impl Stream {
    /// Errors call the stream `name`.
    pub fn parse(name: &str, bytes: Vec<u8>) -> Result<Self, Error> {
        Ok(Self {
            file: Arc::new(File::parse(name, bytes, SourceId(u32::MAX - 1))?),
            package: Arc::default(),
        })
    }

    fn roots(&self) -> impl Iterator<Item = &Node> {
        self.file.documents.iter().filter_map(|document| document.root())
    }

    fn list_field(&self, key: &str) -> Option<&Node> {
        self.roots().filter(|root| list_items(root).is_some()).find_map(|list| list.get(key))
    }

    pub fn is_empty(&self) -> bool {
        self.roots().next().is_none()
    }

    pub fn function_config(&self) -> Option<&Node> {
        self.list_field("functionConfig").filter(|config| !config.is_null())
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.list_field("results").map(Finding::read_all).unwrap_or_default()
    }

    /// The items of a list have no text of their own, and JSON's quotes and brackets are no choice
    /// of their author.
    fn values(&self) -> impl Iterator<Item = Resource> {
        let is_json = self.file.documents.first().is_some_and(|document| document.layout().json);
        File::values(&self.file, &self.package).map(move |mut value| {
            if value.origin.take_if(|origin| origin.in_list).is_some() && is_json {
                value.node = value.node.to_json().into();
            }
            value
        })
    }

    /// The items as they were written, annotations and all.
    pub fn items(&self) -> Vec<Node> {
        self.values().map(|value| value.node).collect()
    }

    /// The items, each in the place that its annotations name.
    pub fn resources(&self) -> Result<Vec<Resource>, Error> {
        let place = |mut resource: Resource| {
            resource.take_place()?;
            match missing_identity(&resource.node, resource.path.as_deref().unwrap_or_default()) {
                Some(field) => {
                    Err(self.file.error(resource.node.span(), format!("this resource lacks `{field}`")))
                }
                None => Ok(resource),
            }
        };
        self.values().map(place).collect()
    }
}

/// The text of a `ResourceList`.
pub fn resource_list(items: Vec<Node>, config: Option<&Node>, findings: &[Finding]) -> String {
    let mut list = Map::from_iter([("apiVersion", "config.kubernetes.io/v1"), ("kind", "ResourceList")]);
    list.insert("items", items);
    if let Some(config) = config {
        list.insert("functionConfig", config.clone());
    }
    if !findings.is_empty() {
        list.insert("results", findings.iter().map(Finding::to_node).collect::<Vec<_>>());
    }
    emit_styled(&list.into(), Layout::COMPACT)
}
