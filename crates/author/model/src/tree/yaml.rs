//! Converts between YAML and values.

use std::ops::Range;
use std::sync::Arc;

use funi_yaml::{ErrorKind, Key, Node, SourceId};

use super::{Data, Entry, Literal, Value};
use crate::report::{Problem, may_hold_secret};
use crate::source::{Source, Span, document_ranges};

/// The documents of a text that could be parsed, and the errors of the others.
#[derive(Default)]
pub(crate) struct Parsed {
    pub documents: Vec<Value>,
    pub problems: Vec<Problem>,
    pub unread: Vec<Span>,
}

pub(crate) fn parse(source: &Arc<Source>) -> Parsed {
    parse_placed(&source.text, &|range| Span::new(source, range))
}

/// Parses a text. `place` maps each range of `text` to the span where it was originally written.
pub(crate) fn parse_placed(text: &str, place: &dyn Fn(Range<usize>) -> Span) -> Parsed {
    let mut reader = Reader { place, offset: 0, values: 0 };
    let mut parsed = Parsed::default();
    let Err(error) = reader.read(text, &mut parsed) else { return parsed };

    // Parse each document separately to find the errors after the first. They share one limit on
    // alias expansion.
    for range in document_ranges(text) {
        if reader.values > text.len() + funi_yaml::MAX_ALIAS_NODES {
            parsed.unread.push(place(range.start..text.len()));
            break;
        }
        reader.offset = range.start;
        if let Err(error) = reader.read(&text[range.clone()], &mut parsed) {
            parsed.problems.push(reader.problem(&error, &text[range.clone()]));
            parsed.unread.push(place(range));
            reader.values += if error.kind == ErrorKind::AliasLimit { funi_yaml::MAX_ALIAS_NODES } else { 0 };
        }
    }
    if parsed.problems.is_empty() {
        reader.offset = 0;
        parsed.problems.push(reader.problem(&error, text));
    }
    parsed
}

/// Parses a string value as YAML, as for `-p hosts=[a,b]`.
pub(crate) fn parse_within(value: &Value) -> Option<Value> {
    let node = funi_yaml::parse_one(value.text()?, SourceId::NONE).ok()?;
    Some(Reader { place: &|_| value.span.clone(), offset: 0, values: 0 }.value(&node, false))
}

struct Reader<'a> {
    place: &'a dyn Fn(Range<usize>) -> Span,
    offset: usize,
    values: usize,
}

impl Reader<'_> {
    fn read(&mut self, text: &str, parsed: &mut Parsed) -> Result<(), funi_yaml::Error> {
        let nodes = funi_yaml::parse(text, SourceId::NONE)?;
        parsed
            .documents
            .extend(nodes.into_iter().filter(|node| !node.is_null()).map(|node| self.value(&node, false)));
        Ok(())
    }

    fn span(&self, span: funi_yaml::Span) -> Span {
        let Range { start, end } = span.range();
        (self.place)(self.offset + start..self.offset + end)
    }

    /// Converts a node. `is_foreign` is set inside a resource that is only passed through, where an
    /// unquoted `yes` must remain the boolean that Kubernetes reads.
    fn value(&mut self, node: &Node, is_foreign: bool) -> Value {
        let is_ours = |group: &str| {
            ["openfunction.io/", "openfaas.com/", "dapr.io/"].iter().any(|it| group.contains(it))
        };
        let is_foreign = node.get("apiVersion").and_then(Node::as_str).map_or(is_foreign, |it| !is_ours(it));
        self.values += 1 + node.as_str().map_or(0, |text| text.len() / 64);
        let data = match node.value() {
            funi_yaml::Value::Null => Data::Null,
            funi_yaml::Value::String(text) => match node.as_old_boolean().filter(|_| is_foreign) {
                Some(value) => Data::Literal(Arc::new(Literal {
                    json: value.into(),
                    spelling: value.to_string().into(),
                })),
                None => Data::Text(text.as_str().into()),
            },
            funi_yaml::Value::Seq(items) => {
                Data::List(items.iter().map(|item| self.value(item, is_foreign)).collect())
            }
            funi_yaml::Value::Map(map) => Data::Map(
                map.iter()
                    .map(|(key, value)| Entry {
                        key: key.as_str().into(),
                        key_span: self.span(key.span()),
                        value: self.value(value, is_foreign && key.as_str() != "stringData"),
                    })
                    .collect(),
            ),
            _ => {
                let spelling = node.text().unwrap_or_default().into();
                Data::Literal(Arc::new(Literal { json: node.to_json(), spelling }))
            }
        };
        Value::new(data, self.span(node.span()))
    }

    fn problem(&self, error: &funi_yaml::Error, document: &str) -> Problem {
        let span = self.span(error.span);
        match &error.kind {
            // These messages are hidden, because they may quote the secret's text.
            ErrorKind::Syntax(_) | ErrorKind::BadTag { .. } if may_hold_secret(document) => {
                Problem::error(&span, "invalid YAML")
                    .help("the line is not shown, because it may hold a secret")
            }
            ErrorKind::DuplicateKey { first, .. } => Problem::error(&span, error.to_string())
                .label(&self.span(*first), "first here")
                .help("remove one, or put a `---` line between two resources"),
            _ => Problem::error(&span, error.to_string()),
        }
    }
}

pub(crate) fn to_node(value: &Value) -> Node {
    match &value.data {
        Data::Null | Data::Invalid => Node::NULL,
        Data::Text(text) => Node::from(&**text),
        Data::Literal(literal) => Node::plain(&literal.spelling),
        Data::List(items) => items.iter().map(to_node).collect::<Vec<_>>().into(),
        Data::Map(entries) => {
            let entry = |entry: &Entry| (Key::from(&*entry.key), to_node(&entry.value));
            funi_yaml::Map::from_distinct(entries.iter().map(entry).collect()).into()
        }
    }
}
