//! The view of a Deployment or a Service, whether or not a Function owns it.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;

use crate::hashes::hash;
use crate::kind::Kind;
use crate::mirror::View;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Child {
    /// The uid of the Function of the same name that controls the object.
    pub owner: Option<String>,
    pub is_terminating: bool,
    pub replicas: u32,
    /// A hash of the labels and of the spec without `replicas`, to notice when someone else changes them.
    pub fingerprint: String,
}

impl View for Child {
    fn of(object: &DynamicObject) -> Option<Self> {
        let owner = object.owner_references().iter().find(|owner| {
            let is_kind = |kind: &Kind| owner.api_version == kind.api_version() && owner.kind == kind.name();
            owner.controller == Some(true)
                && Some(&owner.name) == object.metadata.name.as_ref()
                && Kind::FUNCTIONS.iter().any(is_kind)
        });
        // The spec stays untyped, because the fingerprint covers every field as the API server sent it.
        let mut spec = object.data["spec"].clone();
        let replicas = spec.as_object_mut().and_then(|spec| spec.shift_remove("replicas"));
        Some(Self {
            owner: owner.map(|owner| owner.uid.clone()),
            is_terminating: object.metadata.deletion_timestamp.is_some(),
            replicas: replicas.and_then(|count| count.as_u64()?.try_into().ok()).unwrap_or(0),
            fingerprint: hash(&json!([spec, object.labels()])),
        })
    }
}
