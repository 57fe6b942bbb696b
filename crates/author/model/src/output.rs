//! The resolved package as resources, which resolve to themselves.

use funi_yaml::Node;

use crate::explain::{Explanation, explain};
use crate::function::Instance;
use crate::report::Lines;
use crate::resource::{CORE, Kind, Resource};
use crate::template::placeholder::{escape_spec, escape_tree};
use crate::tree::Value;
use crate::tree::yaml::to_node;
use crate::workload::Id;

/// What a cluster writes into a resource, and refuses or ignores when it is applied again.
const SERVER_FIELDS: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Resources in the order of the input. Templates and components are filled into the functions, and left out.
#[derive(Default)]
pub struct Output(Vec<Item>);

enum Item {
    Passed(Value),
    Resolved(Box<Resolved>),
}

pub(crate) struct Resolved {
    pub kind: Kind,
    pub id: Id,
    pub name: Value,
    pub instance: Instance,
    metadata: Value,
    /// As it was written.
    pub document: Value,
}

impl Resolved {
    pub(crate) fn new(resource: &Resource, instance: Instance) -> Self {
        let Resource { kind, id, name, metadata, document, .. } = resource;
        Self {
            kind: *kind,
            id: id.clone(),
            name: name.clone(),
            instance,
            metadata: metadata.clone(),
            document: document.clone(),
        }
    }

    fn to_resource(&self) -> Value {
        if self.kind == Kind::OpenFaasFunction {
            return self.document.clone();
        }
        let (site, Instance { spec, values, run, .. }) = (&self.name, &self.instance);
        let params = values.iter().map(|(name, value)| {
            site.to_record([("name", Some(site.to_text(name))), ("value", Some(value.clone()))])
        });
        let spec = site.to_record([
            ("params", site.to_list(params).unless_empty()),
            ("functionSpec", Some(escape_spec(spec))),
        ]);
        let run = run.as_ref().map(escape_tree);
        let spec = site.to_map(spec.entries().iter().chain(run.iter().flat_map(Value::entries)).cloned());

        // What came from catalogs is filled in, so the output needs none.
        let is_kept = |key: &str| key != LAST_APPLIED && key != crate::CATALOGS_ANNOTATION;
        let annotations =
            self.metadata.get("annotations").and_then(|all| all.retaining(is_kept).unless_empty());
        let metadata =
            self.metadata.retaining(|key| !SERVER_FIELDS.contains(&key)).with_key("annotations", annotations);
        site.to_record([
            ("apiVersion", Some(site.to_text(CORE))),
            ("kind", Some(site.to_text(self.kind.name()))),
            ("metadata", Some(metadata)),
            ("spec", Some(spec)),
        ])
    }
}

impl Output {
    pub(crate) fn pass(&mut self, document: &Value) {
        self.0.push(Item::Passed(document.clone()));
    }

    pub(crate) fn push(&mut self, function: Resolved) {
        self.0.push(Item::Resolved(Box::new(function)));
    }

    /// Replaces the `image` of each function and run that `pinned` gives one for. It is told which is a run.
    pub fn pin_images(&mut self, pinned: impl Fn(&Id, bool) -> Option<String>) {
        for item in &mut self.0 {
            if let Item::Resolved(function) = item
                && let Some(image) = pinned(&function.id, function.kind == Kind::Run)
            {
                let spec = &mut function.instance.spec;
                *spec = spec.with("image", spec.get("image").map(|site| site.to_text(&image)));
            }
        }
    }

    pub fn resources(&self) -> impl Iterator<Item = Node> {
        self.0.iter().map(|item| match item {
            Item::Passed(document) => to_node(document),
            Item::Resolved(function) => to_node(&function.to_resource()),
        })
    }

    /// Where each value of each function came from.
    pub fn explanations(&self) -> impl Iterator<Item = Explanation> {
        let mut lines = Lines::default();
        self.0.iter().filter_map(move |item| match item {
            Item::Passed(_) => None,
            Item::Resolved(function) => Some(explain(function, &mut lines)),
        })
    }
}
