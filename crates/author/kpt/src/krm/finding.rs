//! The results that functions report.

use std::fmt;
use std::sync::Arc;

use funi_yaml::{Map, Node};

use crate::krm::Resource;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
    #[default]
    Info,
}

impl Severity {
    pub fn parse(text: &str) -> Option<Self> {
        [Self::Error, Self::Warning, Self::Info].into_iter().find(|severity| severity.as_str() == text)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Info => "info",
        }
    }
}

const REFERENCE: [&str; 4] = ["apiVersion", "kind", "namespace", "name"];

/// One item of a function's `results`.
#[derive(Clone, Debug, Default)]
pub struct Finding {
    pub message: String,
    pub severity: Severity,
    /// The `apiVersion`, kind, namespace and name of the resource.
    reference: Option<Box<[String; 4]>>,
    pub field: Option<String>,
    pub file: Option<(Arc<str>, usize)>,
    /// The item as an external function wrote it, including the fields that this type does not
    /// model.
    written: Option<Node>,
}

impl Finding {
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { message: message.into(), severity, ..Self::default() }
    }

    pub fn info(message: impl Into<String>) -> Self {
        Self::new(Severity::Info, message)
    }

    #[must_use]
    pub fn at_field(mut self, field: impl Into<String>) -> Self {
        self.field = Some(field.into());
        self
    }

    #[must_use]
    pub fn in_file_of(mut self, resource: &Resource) -> Self {
        self.file = resource.path.clone().map(|path| (path, resource.index.unwrap_or(0)));
        self
    }

    #[must_use]
    pub fn about(mut self, resource: &Resource) -> Self {
        let reference = [resource.api_version(), resource.kind(), resource.namespace(), resource.name()];
        self.reference = Some(Box::new(reference.map(String::from)));
        self.in_file_of(resource)
    }

    /// Reads the `results` of a `ResourceList`, in the current format or an older one.
    pub(crate) fn read_all(results: &Node) -> Vec<Self> {
        results.get("items").unwrap_or(results).elements().iter().map(Self::read).collect()
    }

    fn read(item: &Node) -> Self {
        let text = |keys: &[&str]| item.at(keys).filter(|value| !value.is_null())?.text().map(String::from);
        let part = |key| text(&["resourceRef", key]).or_else(|| text(&["resourceRef", "metadata", key]));
        let index =
            item.at(&["file", "index"]).and_then(Node::as_i64).and_then(|index| index.try_into().ok());
        Self {
            message: text(&["message"]).unwrap_or_default(),
            severity: text(&["severity"]).as_deref().and_then(Severity::parse).unwrap_or_default(),
            reference: item
                .get("resourceRef")
                .map(|_| Box::new(REFERENCE.map(|key| part(key).unwrap_or_default()))),
            field: text(&["field", "path"]),
            file: text(&["file", "path"]).map(|path| (path.into(), index.unwrap_or(0))),
            written: Some(item.clone()),
        }
    }

    pub fn to_node(&self) -> Node {
        let written = |keys: &[&str]| self.written.as_ref()?.at(keys).cloned();
        let map = |entries: &[(&str, Option<Node>)]| {
            let map: Map = entries.iter().filter_map(|(key, value)| Some((*key, value.clone()?))).collect();
            (!map.is_empty()).then(|| Node::from(map))
        };
        let text = |text: &str| (!text.is_empty()).then(|| Node::from(text));
        let reference = self
            .reference
            .as_ref()
            .and_then(|parts| map(&[0, 1, 3, 2].map(|part| (REFERENCE[part], text(&parts[part])))));
        let field = map(&[
            ("path", self.field.as_deref().and_then(text)),
            ("currentValue", written(&["field", "currentValue"])),
            (
                "proposedValue",
                written(&["field", "proposedValue"]).or_else(|| written(&["field", "suggestedValue"])),
            ),
        ]);
        let file = self.file.as_ref().and_then(|(path, index)| {
            map(&[
                ("path", text(path)),
                ("index", u32::try_from(*index).ok().filter(|index| *index > 0).map(Node::from)),
            ])
        });
        let fields = [
            ("message", Some(self.message.as_str().into())),
            ("severity", text(self.severity.as_str())),
            ("resourceRef", reference),
            ("field", field),
            ("file", file),
            ("tags", written(&["tags"])),
        ];
        map(&fields).unwrap_or_default()
    }
}

/// Formats as `[severity] apiVersion/kind/namespace/name field: message`. The file is shown if no
/// resource is named.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.severity.as_str())?;
        let mut separator = " ";
        for part in self.reference.iter().flat_map(|parts| parts.iter()).filter(|part| !part.is_empty()) {
            write!(f, "{}{part}", std::mem::replace(&mut separator, "/"))?;
        }
        let file = self.file.as_ref().filter(|_| separator == " ").map(|(path, _)| &**path);
        for place in file.into_iter().chain(self.field.as_deref()) {
            write!(f, " {place}")?;
        }
        write!(f, ": {}", self.message)
    }
}
