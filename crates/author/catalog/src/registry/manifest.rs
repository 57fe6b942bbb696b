//! The YAML documents of a registry, and the problems found in them.

use std::fmt;
use std::sync::{Arc, LazyLock};

use funi_yaml::{Node, SourceId, Span};

use crate::schema::follow;
use crate::{Entry, Schema};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub is_error: bool,
    /// A path relative to the registry's root, with a line and column if they are known.
    pub place: String,
    pub message: String,
}

impl Problem {
    pub fn error(place: impl Into<String>, message: impl fmt::Display) -> Self {
        Self { is_error: true, place: place.into(), message: format!("{message:#}") }
    }

    pub fn warning(place: impl Into<String>, message: impl fmt::Display) -> Self {
        Self::error(place, message).into_warning()
    }

    pub(crate) fn into_warning(self) -> Self {
        Self { is_error: false, ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}: {}", self.place, if self.is_error { "error" } else { "warning" }, self.message)
    }
}

/// One YAML document of a registry.
pub(crate) struct Manifest {
    pub path: String,
    text: Arc<str>,
    pub root: Node,
}

impl Manifest {
    pub(crate) fn parse(path: &str, text: &str) -> Result<Vec<Self>, Problem> {
        let text = Arc::from(text);
        let manifest = |root| Self { path: path.into(), text: Arc::clone(&text), root };
        match funi_yaml::parse(&text, SourceId::NONE) {
            Ok(roots) => Ok(roots.into_iter().filter(|root| !root.is_null()).map(manifest).collect()),
            Err(error) => Err(Problem::error(manifest(Node::NULL).place(error.span), error)),
        }
    }

    pub(crate) fn parse_one(path: &str, text: &str) -> Result<Self, Problem> {
        let documents: Result<[Self; 1], _> = Self::parse(path, text)?.try_into();
        documents.map(|[only]| only).map_err(|_| Problem::error(path, "expected one YAML document"))
    }

    pub(crate) fn kind(&self) -> &str {
        self.text_at(&["kind"])
    }

    /// Returns the string at this path, or an empty string if there is none.
    pub(crate) fn text_at(&self, keys: &[&str]) -> &str {
        self.root.at(keys).and_then(Node::as_str).unwrap_or_default()
    }

    pub(crate) fn place(&self, span: Span) -> String {
        let (line, column) = span.line_column(&self.text);
        format!("{}:{line}:{column}", self.path)
    }

    /// Builds an error located at a JSON pointer's field, or at its nearest ancestor if the field
    /// is missing.
    pub(crate) fn error(&self, pointer: &str, message: impl fmt::Display) -> Problem {
        match follow(&self.root, pointer) {
            (node, field) if field.is_empty() => Problem::error(self.place(node.span()), message),
            (node, field) => Problem::error(self.place(node.span()), format!("{field}: {message:#}")),
        }
    }

    pub(crate) fn validate(&self, schema: &Schema) -> impl Iterator<Item = Problem> {
        schema.check(&self.root).into_iter().map(|it| Problem::error(self.place(it.span), it.message))
    }
}

/// Checks each example against its schema, and returns whether all are valid.
pub(super) fn check_examples(entry: &Entry, folder: &str, problems: &mut Vec<Problem>) -> bool {
    static FUNCTION: LazyLock<Schema> =
        LazyLock::new(|| Schema::embedded(include_str!("../../schemas/function-example.yaml")));
    static TEMPLATE: LazyLock<Schema> =
        LazyLock::new(|| Schema::embedded(include_str!("../../schemas/template-example.yaml")));
    let before = problems.len();
    for file in entry.example_files() {
        match Manifest::parse_one(&format!("{folder}/{}", file.path), file.text().unwrap_or_default()) {
            Ok(example) => {
                problems.extend(example.validate(if entry.is_template() { &TEMPLATE } else { &FUNCTION }));
            }
            Err(problem) => problems.push(problem),
        }
    }
    problems.len() == before
}
