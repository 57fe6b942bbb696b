//! Resources on standard input and output.

use std::sync::Arc;

use funi_yaml::{Layout, Map, Node, SourceId, emit_styled};

use crate::krm::identity::list_items;
use crate::krm::{Error, File, Finding, Resource, missing_identity};

/// A `ResourceList`, or a plain stream of YAML documents.
pub struct Stream {
    file: Arc<File>,
    package: Arc<str>,
}

impl Stream {
    /// Parses a stream. `name` is its name in error messages.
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

    /// Returns the documents or list items. A list item loses its link to the original text. In
    /// JSON it loses its style too, because the author did not choose those quotes and brackets.
    fn values(&self) -> impl Iterator<Item = Resource> {
        let is_json = self.file.documents.first().is_some_and(|document| document.layout().json);
        Resource::all_in(&self.file, &self.package).map(move |mut value| {
            if value.origin.take_if(|origin| origin.in_list).is_some() && is_json {
                value.node = value.node.to_json().into();
            }
            value
        })
    }

    /// Returns the items as they were written, with all their annotations.
    pub fn items(&self) -> Vec<Node> {
        self.values().map(|value| value.node).collect()
    }

    /// Returns the items as resources, each at the location that its annotations give.
    pub fn resources(&self) -> Result<Vec<Resource>, Error> {
        let place = |mut resource: Resource| {
            resource.take_location()?;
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

/// Renders a `ResourceList` as YAML.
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
