//! The view of a custom resource: a Function, a run, a template or a component.

use funi_model::REBUILD_ANNOTATION;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;

use crate::labels::DEPLOYED_ANNOTATION;
use crate::mirror::{View, created};
use crate::status::Status;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Resource {
    pub uid: String,
    pub generation: i64,
    pub created: Timestamp,
    /// When the resource was last deployed through the API, if it ever was.
    pub deployed: Option<String>,
    /// The annotation whose change asks for a new build.
    pub rebuild: Option<String>,
    /// The spec as JSON text, which takes a fraction of the memory of a parsed tree.
    pub spec: String,
    pub status: Status,
}

impl View for Resource {
    fn of(object: &DynamicObject) -> Option<Self> {
        let metadata = &object.metadata;
        metadata.deletion_timestamp.is_none().then(|| Self {
            uid: metadata.uid.clone().unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            created: created(object),
            deployed: object.annotations().get(DEPLOYED_ANNOTATION).cloned(),
            rebuild: object.annotations().get(REBUILD_ANNOTATION).cloned(),
            spec: object.data["spec"].to_string(),
            status: Status::deserialize(&object.data["status"]).unwrap_or_default(),
        })
    }
}
