//! Values that remember where they were written, so that a tree merged from several files and filled
//! with parameters can still say where each fault is.

pub(crate) mod merge;
pub(crate) mod shape;
pub(crate) mod yaml;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value as Json;

use crate::source::Span;

/// Cheap to clone: a template's subtrees are shared by all its Functions.
#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub data: Data,
    pub span: Span,
    /// The parameters that were substituted into it.
    pub fills: Option<Arc<Vec<Fill>>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Data {
    Null,
    Text(Arc<str>),
    Literal(Arc<Literal>),
    List(Arc<[Value]>),
    Map(Arc<[Entry]>),
    /// Stands for a value whose fault is already reported, so that nothing complains of it again.
    Invalid,
}

/// A number or a boolean.
#[derive(Debug)]
pub(crate) struct Literal {
    pub json: Json,
    /// As written: a field that wants a string gets `1.10`, not `1.1`.
    pub spelling: Arc<str>,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: Arc<str>,
    pub key_span: Span,
    pub value: Value,
}

/// Says where a parameter's value came from.
#[derive(Clone, Debug)]
pub(crate) struct Fill {
    pub name: Arc<str>,
    pub given: Given,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Given {
    Default,
    Argument,
    ValuesFile,
    CommandLine,
}

impl Entry {
    pub(crate) fn new(key: &str, value: Value) -> Self {
        Self { key: key.into(), key_span: value.span.clone(), value }
    }

    pub(crate) fn holding(&self, value: Value) -> Self {
        Self { key: Arc::clone(&self.key), key_span: self.key_span.clone(), value }
    }
}

/// Reading. A `null` counts as absent, as it does in Kubernetes.
impl Value {
    pub(crate) fn entries(&self) -> &[Entry] {
        if let Data::Map(entries) = &self.data { entries } else { &[] }
    }

    pub(crate) fn items(&self) -> &[Self] {
        if let Data::List(items) = &self.data { items } else { &[] }
    }

    pub(crate) fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| &*entry.key == key).filter(|entry| !entry.value.is_null())
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).map(|entry| &entry.value)
    }

    /// Follows keys joined by dots.
    pub(crate) fn at(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, Self::get)
    }

    pub(crate) fn text_at(&self, path: &str) -> Option<&str> {
        self.at(path)?.text()
    }

    pub(crate) fn string_at(&self, path: &str) -> Option<String> {
        self.text_at(path).map(str::to_owned)
    }

    pub(crate) fn count_at(&self, path: &str) -> Option<u32> {
        self.at(path)?.count()
    }

    pub(crate) fn items_at(&self, path: &str) -> &[Self] {
        self.at(path).map_or(&[], Self::items)
    }

    pub(crate) fn entries_at(&self, path: &str) -> &[Entry] {
        self.at(path).map_or(&[], Self::entries)
    }

    pub(crate) fn strings_at(&self, path: &str) -> Vec<String> {
        self.items_at(path).iter().filter_map(Self::text).map(str::to_owned).collect()
    }

    pub(crate) fn string_map_at(&self, path: &str) -> BTreeMap<String, String> {
        let pair = |entry: &Entry| Some((entry.key.to_string(), entry.value.text()?.to_owned()));
        self.entries_at(path).iter().filter_map(pair).collect()
    }

    /// Whether the path is surely absent, and not merely behind an invalid value.
    pub(crate) fn lacks(&self, path: &str) -> bool {
        let mut value = self;
        for key in path.split('.') {
            match value.get(key) {
                Some(inner) => value = inner,
                None => return !value.is_invalid(),
            }
        }
        false
    }

    /// The text of a string, or the spelling of a number or boolean.
    pub(crate) fn text(&self) -> Option<&str> {
        self.shared_text().map(|text| &**text)
    }

    pub(crate) fn shared_text(&self) -> Option<&Arc<str>> {
        match &self.data {
            Data::Text(text) => Some(text),
            Data::Literal(literal) => Some(&literal.spelling),
            _ => None,
        }
    }

    pub(crate) fn literal(&self) -> Option<&Json> {
        if let Data::Literal(literal) = &self.data { Some(&literal.json) } else { None }
    }

    pub(crate) fn count(&self) -> Option<u32> {
        u32::try_from(self.literal()?.as_u64()?).ok()
    }

    pub(crate) fn is_true(&self) -> bool {
        self.literal() == Some(&Json::Bool(true))
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.data, Data::Null)
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.data, Data::Map(_))
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self.data, Data::List(_))
    }

    pub(crate) fn is_invalid(&self) -> bool {
        matches!(self.data, Data::Invalid)
    }

    pub(crate) fn fills(&self) -> &[Fill] {
        self.fills.as_deref().map_or(&[], Vec::as_slice)
    }

    /// The first value in the tree, itself included, that passes the test.
    pub(crate) fn find(&self, test: &impl Fn(&Self) -> bool) -> Option<&Self> {
        if test(self) {
            return Some(self);
        }
        let values = self.entries().iter().map(|entry| &entry.value);
        self.items().iter().chain(values).find_map(|value| value.find(test))
    }

    /// Completes "must be …, not".
    pub(crate) fn describe(&self) -> String {
        const LONGEST: usize = 60;
        match &self.data {
            Data::Text(text) if text.len() > LONGEST => {
                format!("{:?}", text[..text.floor_char_boundary(LONGEST)].to_owned() + "…")
            }
            Data::Text(text) => format!("{text:?}"),
            Data::Literal(literal) => literal.spelling.to_string(),
            Data::List(_) => "a list".into(),
            Data::Map(_) => "a map".into(),
            Data::Null | Data::Invalid => "empty".into(),
        }
    }

    pub(crate) fn to_json(&self) -> Json {
        match &self.data {
            Data::Null | Data::Invalid => Json::Null,
            Data::Text(text) => Json::from(&**text),
            Data::Literal(literal) => literal.json.clone(),
            Data::List(items) => items.iter().map(Self::to_json).collect(),
            Data::Map(entries) => entries.iter().map(|entry| (&*entry.key, entry.value.to_json())).collect(),
        }
    }
}

/// Making values. Each new value claims the origin of `self`.
impl Value {
    pub(crate) fn new(data: Data, span: Span) -> Self {
        Self { data, span, fills: None }
    }

    pub(crate) fn to_data(&self, data: Data) -> Self {
        Self { data, span: self.span.clone(), fills: self.fills.clone() }
    }

    pub(crate) fn to_invalid(&self) -> Self {
        self.to_data(Data::Invalid)
    }

    pub(crate) fn to_text(&self, text: &str) -> Self {
        self.to_data(Data::Text(text.into()))
    }

    pub(crate) fn to_list(&self, items: impl IntoIterator<Item = Self>) -> Self {
        self.to_data(Data::List(items.into_iter().collect()))
    }

    pub(crate) fn to_map(&self, entries: impl IntoIterator<Item = Entry>) -> Self {
        self.to_data(Data::Map(entries.into_iter().collect()))
    }

    /// A map of those fields that are given.
    pub(crate) fn to_record<'a>(&self, fields: impl IntoIterator<Item = (&'a str, Option<Self>)>) -> Self {
        self.to_map(fields.into_iter().filter_map(|(key, value)| Some(Entry::new(key, value?))))
    }

    pub(crate) fn to_value(&self, json: impl Into<Json>) -> Self {
        match json.into() {
            Json::Null => self.to_data(Data::Null),
            Json::String(text) => self.to_text(&text),
            Json::Array(items) => self.to_list(items.into_iter().map(|item| self.to_value(item))),
            Json::Object(map) => {
                self.to_map(map.into_iter().map(|(key, value)| Entry::new(&key, self.to_value(value))))
            }
            json => {
                self.to_data(Data::Literal(Arc::new(Literal { spelling: json.to_string().into(), json })))
            }
        }
    }

    /// `None` for a map or list with nothing in it.
    pub(crate) fn unless_empty(self) -> Option<Self> {
        let is_collection = self.is_map() || self.is_list();
        (!is_collection || !self.entries().is_empty() || !self.items().is_empty()).then_some(self)
    }

    /// A copy with the value at a dotted path set, or removed. What is no map on the way stays, to be
    /// reported by whoever checks it.
    pub(crate) fn with(&self, path: &str, value: Option<Self>) -> Self {
        if !self.is_map() {
            return self.clone();
        }
        let (key, value) = match path.split_once('.') {
            None => (path, value),
            Some((key, rest)) => match (self.get(key), value) {
                (Some(inner), value) => (key, Some(inner.with(rest, value))),
                (None, Some(value)) => (key, Some(value.to_map([]).with(rest, Some(value)))),
                (None, None) => return self.clone(),
            },
        };
        self.with_key(key, value)
    }

    /// Like `with`, for one key that may hold dots.
    pub(crate) fn with_key(&self, key: &str, value: Option<Self>) -> Self {
        let mut entries = self.entries().to_vec();
        match (entries.iter().position(|entry| &*entry.key == key), value) {
            (Some(index), Some(value)) => entries[index].value = value,
            (Some(index), None) => drop(entries.remove(index)),
            (None, Some(value)) if self.is_map() => entries.push(Entry::new(key, value)),
            (None, _) => return self.clone(),
        }
        self.to_map(entries)
    }

    /// A copy of a map with only the keys that pass.
    pub(crate) fn retaining(&self, keep: impl Fn(&str) -> bool) -> Self {
        if !self.is_map() {
            return self.clone();
        }
        self.to_map(self.entries().iter().filter(|entry| keep(&entry.key)).cloned())
    }
}
