//! Finds placeholders, fills them in, and escapes text that only looks like one.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::report::{Problem, Problems};
use crate::tree::{Data, Entry, Fill, Value};

/// The most bytes that parameters may add to one resource.
const MAX_BYTES: usize = 16 << 20;

/// The final value of each parameter. Each has one [`Fill`], which says where the value came from.
pub(crate) type Values = IndexMap<Arc<str>, Value>;

struct Placeholder<'a> {
    /// The placeholder's byte range, excluding any backslash before it.
    range: Range<usize>,
    name: &'a str,
    escaped: bool,
}

pub(crate) fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-' | '.')
}

fn placeholders(text: &str) -> impl Iterator<Item = Placeholder<'_>> {
    let openings = text.bytes().enumerate().filter(|(_, byte)| matches!(byte, b'{' | b'$'));
    openings.filter_map(move |(start, _)| {
        let rest = &text[start..];
        let (inner, close) =
            rest.strip_prefix("{{").zip(Some("}}")).or(rest.strip_prefix("$(").zip(Some(")")))?;
        let inner = inner.trim_start_matches(' ');
        let inner = inner.strip_prefix("params.").or_else(|| inner.strip_prefix("inputs.parameters."))?;
        let (name, rest) = inner.split_at(inner.find(|character| !is_name_character(character))?);
        let rest = rest.trim_start_matches(' ').strip_prefix(close).filter(|_| !name.is_empty())?;
        Some(Placeholder {
            range: start..text.len() - rest.len(),
            name,
            escaped: text[..start].ends_with('\\'),
        })
    })
}

pub(crate) fn has_placeholder(text: &str) -> bool {
    placeholders(text).next().is_some()
}

/// Returns the first value in the tree that uses the parameter.
pub(crate) fn first_use<'a>(tree: &'a Value, name: &str) -> Option<&'a Value> {
    let uses = |text: &str| placeholders(text).any(|found| found.name == name && !found.escaped);
    tree.find(&|value: &Value| value.text().is_some_and(uses))
}

/// Substitutes parameters in a single pass over the tree, so that a value can neither inject YAML
/// nor be expanded again.
pub(crate) fn fill(tree: &Value, values: &Values, problems: &mut Problems) -> Value {
    Filler { values, problems, added: 0 }.value(tree).unwrap_or_else(|| tree.clone())
}

/// Like [`fill`], but for a `functionSpec`, whose inline script is left as written.
pub(crate) fn fill_spec(spec: &Value, values: &Values, problems: &mut Problems) -> Value {
    around_source(spec, |spec| fill(spec, values, problems))
}

/// Escapes a `functionSpec`, so that [`fill_spec`] gives it back unchanged.
pub(crate) fn escape_spec(spec: &Value) -> Value {
    around_source(spec, escape_tree)
}

fn around_source(spec: &Value, change: impl FnOnce(&Value) -> Value) -> Value {
    const SOURCE: &str = "handler.source";
    match spec.at(SOURCE).filter(|source| source.text().is_some_and(has_placeholder)) {
        Some(source) => {
            change(&spec.with(SOURCE, Some(source.to_text("")))).with(SOURCE, Some(source.clone()))
        }
        None => change(spec),
    }
}

pub(crate) fn escape_tree(tree: &Value) -> Value {
    match &tree.data {
        Data::Text(text) if has_placeholder(text) => tree.to_text(&escape(text)),
        Data::List(items) => tree.to_list(items.iter().map(escape_tree)),
        Data::Map(entries) => tree.to_map(entries.iter().map(|entry| {
            let escaped = entry.holding(escape_tree(&entry.value));
            if has_placeholder(&entry.key) {
                Entry { key: escape(&entry.key).into(), ..escaped }
            } else {
                escaped
            }
        })),
        _ => tree.clone(),
    }
}

fn escape(text: &str) -> String {
    let (mut escaped, mut copied) = (String::new(), 0);
    for found in placeholders(text) {
        escaped.extend([&text[copied..found.range.start], "\\"]);
        copied = found.range.start;
    }
    escaped + &text[copied..]
}

/// Substitutes parameters. Its methods return `None` for a subtree that does not change, so that
/// the subtree stays shared.
struct Filler<'a> {
    values: &'a Values,
    problems: &'a mut Problems,
    added: usize,
}

impl<'a> Filler<'a> {
    fn value(&mut self, value: &Value) -> Option<Value> {
        match &value.data {
            Data::Text(text) if has_placeholder(text) => Some(self.text(value, text)),
            Data::List(items) => Some(value.to_list(changed(items, |item| self.value(item))?)),
            Data::Map(entries) => Some(value.to_map(changed(entries, |entry| self.entry(entry))?)),
            _ => None,
        }
    }

    fn entry(&mut self, entry: &Entry) -> Option<Entry> {
        let filled = self.value(&entry.value).map(|value| entry.holding(value));
        if !has_placeholder(&entry.key) {
            return filled;
        }
        if placeholders(&entry.key).any(|found| !found.escaped) {
            let problem = Problem::error(&entry.key_span, "a key cannot hold a placeholder");
            self.problems.add(problem.help("to mean the text itself, put a backslash before it"));
            return filled;
        }
        let key = self.text(&entry.value.to_data(Data::Null), &entry.key);
        Some(Entry { key: Arc::clone(key.shared_text()?), ..filled.unwrap_or_else(|| entry.clone()) })
    }

    fn text(&mut self, site: &Value, text: &str) -> Value {
        let (mut filled, mut copied, mut is_valid) = (String::new(), 0, true);
        let mut fills: Vec<Fill> = Vec::new();
        for found in placeholders(text) {
            filled.push_str(&text[copied..found.range.start - usize::from(found.escaped)]);
            copied = if found.escaped { found.range.start } else { found.range.end };
            if found.escaped {
                continue;
            }
            let Some(value) = self.look_up(site, found.name) else {
                is_valid = false;
                continue;
            };
            if found.range.len() == text.len() {
                return place(value, &Value { fills: value.fills.clone(), ..site.clone() });
            }
            is_valid &= !value.is_invalid();
            filled.push_str(&value.text().map_or_else(|| value.to_json().to_string().into(), Cow::from));
            if fills.iter().all(|fill| &*fill.name != found.name) {
                fills.extend_from_slice(value.fills());
            }
        }
        let data = if is_valid { Data::Text((filled + &text[copied..]).into()) } else { Data::Invalid };
        Value { data, span: site.span.clone(), fills: (!fills.is_empty()).then(|| Arc::new(fills)) }
    }

    fn look_up(&mut self, site: &Value, name: &str) -> Option<&'a Value> {
        let Some(value) = self.values.get(name) else {
            let problem = Problem::error(site, format!("parameter `{name}` is not declared")).help(
                "declare it in `spec.params`, or put a backslash before the placeholder to mean its text",
            );
            let declared = self.values.keys().map(|name| &**name);
            self.problems.add(if self.problems.should_suggest() {
                problem.suggest(name, declared)
            } else {
                problem
            });
            return None;
        };
        if self.added > MAX_BYTES {
            return None;
        }
        self.added += weight(value);
        if self.added > MAX_BYTES {
            let message = format!("parameters add more than {} MiB to this resource", MAX_BYTES >> 20);
            self.problems.add(Problem::error(site, message));
            return None;
        }
        Some(value)
    }
}

/// Applies `change` to each item. Returns `None` if it changes none.
fn changed<T: Clone>(items: &[T], mut change: impl FnMut(&T) -> Option<T>) -> Option<Vec<T>> {
    let mut copy = None;
    for (index, item) in items.iter().enumerate() {
        if let Some(item) = change(item) {
            copy.get_or_insert_with(|| items.to_vec())[index] = item;
        }
    }
    copy
}

/// Copies a parameter's value, giving every part of it the origin of `site`.
fn place(value: &Value, site: &Value) -> Value {
    match &value.data {
        Data::List(items) => site.to_list(items.iter().map(|item| place(item, site))),
        Data::Map(entries) => {
            site.to_map(entries.iter().map(|entry| entry.holding(place(&entry.value, site))))
        }
        data => site.to_data(data.clone()),
    }
}

fn weight(value: &Value) -> usize {
    let entries = value.entries().iter().map(|entry| entry.key.len() + weight(&entry.value));
    let inner: usize = value.items().iter().map(weight).chain(entries).sum();
    size_of::<Value>() + value.text().map_or(inner, str::len)
}
