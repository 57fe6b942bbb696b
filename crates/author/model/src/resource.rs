//! Tells what each document is, and reads its name.

use crate::dialect::stack;
use crate::name::{self, validate_name, validate_secret_name};
use crate::report::{Fault, Faults, closest};
use crate::tree::Value;
use crate::tree::shape::Shape::{self, Any, Open, Word};
use crate::tree::shape::{Field, TEXT_MAP, check_keys, optional, required};
use crate::workload::{DEFAULT_NAMESPACE, Id};

pub(crate) const CORE: &str = "core.openfunction.io/v1beta1";
pub(crate) const COMPONENTS: &str = "openfunction.io/v1beta1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Function,
    FunctionV1beta2,
    OpenFaasFunction,
    StackEntry,
    Run,
    Template,
    Binding,
    PubSub,
    Trigger,
    DaprComponent,
    Secret,
}

const KINDS: [(&str, &str, Kind); 11] = [
    (CORE, "Function", Kind::Function),
    (CORE, "FunctionTemplate", Kind::Template),
    (CORE, "FunctionRun", Kind::Run),
    ("core.openfunction.io/v1beta2", "Function", Kind::FunctionV1beta2),
    (COMPONENTS, "Binding", Kind::Binding),
    (COMPONENTS, "PubSub", Kind::PubSub),
    (COMPONENTS, "Trigger", Kind::Trigger),
    ("openfaas.com/v1", "Function", Kind::OpenFaasFunction),
    ("openfaas.com/v1alpha2", "Function", Kind::OpenFaasFunction),
    ("dapr.io/v1alpha1", "Component", Kind::DaprComponent),
    ("v1", "Secret", Kind::Secret),
];

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        KINDS.iter().find(|(.., kind)| *kind == self).map_or("Function", |(_, name, _)| name)
    }

    /// Kinds of one class share their names.
    pub(crate) fn class(self) -> Self {
        match self {
            Self::FunctionV1beta2 | Self::OpenFaasFunction | Self::StackEntry => Self::Function,
            other => other,
        }
    }

    pub(crate) fn is_workload(self) -> bool {
        matches!(self.class(), Self::Function | Self::Run)
    }
}

pub(crate) struct Resource {
    pub kind: Kind,
    pub id: Id,
    pub name: Value,
    pub metadata: Value,
    /// Invalid if it is missing.
    pub spec: Value,
    pub document: Value,
    /// Whether reading it this far found no error.
    pub is_sound: bool,
}

pub(crate) enum Item {
    Ours(Resource),
    /// Passes through.
    Other(Value),
    /// Meant to be ours, but its kind or name cannot be told.
    Unreadable(Value),
}

pub(crate) fn has_header(document: &Value) -> bool {
    document.get("apiVersion").is_some() || document.get("kind").is_some() || stack::is_stack(document)
}

/// Adds what the document declares. One that is no resource declares nothing.
pub(crate) fn read(document: &Value, items: &mut Vec<Item>, faults: &mut Faults) {
    if stack::is_stack(document) {
        return items.extend(stack::entries(document, faults).into_iter().map(Item::Ours));
    }
    let (version, kind) = (document.text_at("apiVersion"), document.text_at("kind"));
    if has_header(document)
        && document.lacks("metadata.name")
        && document.get("items").is_some_and(Value::is_list)
    {
        return document.items_at("items").iter().for_each(|item| read(item, items, faults));
    }
    let known = KINDS.iter().find(|known| (Some(known.0), Some(known.1)) == (version, kind));
    if let Some((.., kind)) = known {
        let resource = Resource::read(*kind, document, faults);
        items.push(resource.map_or_else(|| Item::Unreadable(document.clone()), Item::Ours));
    } else if let Some(fault) = mistaken_header(document) {
        faults.add(fault);
        items.push(Item::Unreadable(document.clone()));
    } else if version.is_some() && kind.is_some() && document.get("metadata").is_some() && !is_local(document)
    {
        items.push(Item::Other(document.clone()));
    } else if version.is_some() && kind.is_some() && document.lacks("metadata") {
        // A tool's configuration has no metadata; a resource that misspells it must not vanish from the output.
        if let Some(entry) =
            document.entries().iter().find(|entry| closest(&entry.key, ["metadata"]).is_some())
        {
            faults.add(Fault::error(&entry.key_span, "a resource needs `metadata`, with its name"));
        }
    }
}

/// Configuration of tools, which a cluster would refuse.
pub(crate) fn is_local(document: &Value) -> bool {
    let annotations = document.at("metadata.annotations");
    let marked = annotations.and_then(|annotations| annotations.get("config.kubernetes.io/local-config"));
    marked.is_some_and(|marked| marked.text() != Some("false"))
        || document.text_at("apiVersion").is_some_and(|version| {
            version.starts_with("kustomize.config.k8s.io/") || version.starts_with("config.kubernetes.io/")
        })
}

/// Other projects have kinds named `Function` and `Trigger` too, so only a near miss is a fault.
fn mistaken_header(document: &Value) -> Option<Fault> {
    let (version, kind) = (document.text_at("apiVersion"), document.text_at("kind"));
    let ours = || KINDS.iter().filter(|known| known.2 != Kind::DaprComponent);
    let versions: Vec<_> = ours().filter(|known| Some(known.1) == kind).map(|known| known.0).collect();
    let kinds: Vec<_> = ours().filter(|known| Some(known.0) == version).map(|known| known.1).collect();
    let group = |version: &'_ str| version.split('/').next().unwrap_or_default().to_owned();
    match (version, kind) {
        (None, Some(_)) if document.get("metadata").is_some() => versions.first().map(|version| {
            Fault::error(document, "missing field `apiVersion`").help(format!("add `apiVersion: {version}`"))
        }),
        (Some(version), None) if !kinds.is_empty() && version != "v1" => {
            Some(Fault::error(document, "missing field `kind`").help(format!("add `kind: {}`", kinds[0])))
        }
        (Some(version), Some(kind)) => {
            if let Some(meant) = closest(kind, kinds) {
                let fault = Fault::error(document.get("kind")?, format!("unknown kind `{kind}`"));
                return Some(fault.help(format!("did you mean `{meant}`?")));
            }
            let is_our_group = version.contains('/') && ours().any(|known| group(known.0) == group(version));
            let same_group = versions.iter().copied().find(|known| group(known) == group(version));
            let meant = same_group.or_else(|| closest(version, versions.iter().copied()));
            let meant = meant.or(versions.first().copied().filter(|_| is_our_group))?;
            let fault =
                Fault::error(document.get("apiVersion")?, format!("`{version}` has no kind `{kind}`"));
            Some(fault.help(format!("did you mean `{meant}`?")))
        }
        _ => None,
    }
}

const HEADER: [Field; 5] = [
    optional("apiVersion", Any),
    optional("kind", Any),
    optional("metadata", Any),
    optional("spec", Any),
    optional("status", Any),
];

pub(crate) const METADATA: Shape = Open(&[
    required("name", Word),
    optional("namespace", Shape::Text),
    optional("labels", TEXT_MAP),
    optional("annotations", TEXT_MAP),
]);

impl Resource {
    fn read(kind: Kind, document: &Value, faults: &mut Faults) -> Option<Self> {
        let failures = faults.failures();
        let is_foreign = matches!(kind, Kind::Secret | Kind::DaprComponent);
        let checked = if is_foreign { document.clone() } else { check_keys(document, &HEADER, faults) };
        let mut part = |key| {
            let missing =
                || faults.reject(document, Fault::error(document, format!("missing field `{key}`")));
            checked.get(key).cloned().unwrap_or_else(missing)
        };
        let metadata = part("metadata");
        let spec = if kind == Kind::Secret { document.to_invalid() } else { part("spec") };
        let metadata = METADATA.conform(&metadata, faults);
        for entry in metadata.entries().iter().filter(|entry| &*entry.key != "namespace") {
            if closest(&entry.key, ["namespace"]).is_some() {
                let fault = Fault::error(&entry.key_span, format!("unknown field `{}`", entry.key));
                faults.add(fault.help("did you mean `namespace`?"));
            }
        }

        let name = metadata.get("name")?.clone();
        name::check(&name, if kind.is_workload() { validate_name } else { validate_secret_name }, faults);
        let id = identify(&name, metadata.get("namespace"), faults)?;
        let is_sound = faults.failures() == failures;
        Some(Self { kind, id, name, metadata, spec, document: document.clone(), is_sound })
    }
}

pub(crate) fn identify(name: &Value, namespace: Option<&Value>, faults: &mut Faults) -> Option<Id> {
    let namespace = namespace.filter(|namespace| namespace.text() != Some(""));
    if let Some(namespace) = namespace {
        name::check(namespace, validate_name, faults);
    }
    Some(Id::new(name.text()?, namespace.map_or(Some(DEFAULT_NAMESPACE), Value::text)?))
}
