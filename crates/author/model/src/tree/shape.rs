//! Checks a tree against the shape that it must have, and converts its scalars to the types wanted.

use std::sync::Arc;

use super::{Data, Entry, Value};
use crate::report::{Fault, Faults, closest};
use crate::units::parse_duration;
use crate::workload::Quantity;

#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Any,
    Text,
    /// Text that is not empty.
    Word,
    Flag,
    Integer(u32, u32),
    Duration,
    Quantity,
    OneOf(&'static [&'static str]),
    List(&'static Shape),
    /// Any keys.
    Map(&'static Shape),
    /// These fields; another is an error.
    Record(&'static [Field]),
    /// These fields; another is a warning, because the format's own tools ignore it.
    Loose(&'static [Field]),
    /// These fields, and others that Kubernetes checks.
    Open(&'static [Field]),
    /// Kept in the output, with a warning that gives the reason.
    Unsupported(&'static str),
}

#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub name: &'static str,
    pub shape: Shape,
    pub required: bool,
}

pub(crate) const fn optional(name: &'static str, shape: Shape) -> Field {
    Field { name, shape, required: false }
}

pub(crate) const fn required(name: &'static str, shape: Shape) -> Field {
    Field { name, shape, required: true }
}

pub(crate) const COUNT: Shape = Shape::Integer(0, i32::MAX.unsigned_abs());
pub(crate) const POSITIVE: Shape = Shape::Integer(1, i32::MAX.unsigned_abs());
pub(crate) const TEXTS: Shape = Shape::List(&Shape::Text);
pub(crate) const TEXT_MAP: Shape = Shape::Map(&Shape::Text);

impl Shape {
    /// The value in this shape, with whatever did not fit reported and made invalid.
    pub(crate) fn conform(&self, value: &Value, faults: &mut Faults) -> Value {
        Check { faults, whole: true }.value(self, value)
    }

    /// Like `conform`, for a template: its Functions may add the required fields.
    pub(crate) fn conform_part(&self, value: &Value, faults: &mut Faults) -> Value {
        Check { faults, whole: false }.value(self, value)
    }

    pub(crate) fn fields(&self) -> &'static [Field] {
        if let Self::Record(fields) | Self::Loose(fields) | Self::Open(fields) = self { fields } else { &[] }
    }

    fn describe(&self) -> String {
        match *self {
            Self::Any | Self::Unsupported(_) | Self::Text => "a string".into(),
            Self::Word => "a string that is not empty".into(),
            Self::Flag => "`true` or `false`".into(),
            Self::Integer(least, most) if most >= i32::MAX.unsigned_abs() => {
                format!("a whole number, at least {least}")
            }
            Self::Integer(least, most) => format!("a whole number from {least} to {most}"),
            Self::Duration => "a duration such as `30s` or `1h30m`".into(),
            Self::Quantity => "a quantity such as `100m` or `128Mi`".into(),
            Self::OneOf(words) => listing(words.iter().copied(), "or"),
            Self::List(_) => "a list".into(),
            Self::Map(_) | Self::Record(_) | Self::Loose(_) | Self::Open(_) => "a map".into(),
        }
    }
}

struct Check<'a> {
    faults: &'a mut Faults,
    whole: bool,
}

impl Check<'_> {
    fn value(&mut self, shape: &Shape, value: &Value) -> Value {
        if value.is_invalid() {
            return value.clone();
        }
        self.convert(shape, value).unwrap_or_else(|| {
            let mut fault = Fault::mismatch(value, &shape.describe());
            if let (Shape::OneOf(words), Some(word)) = (shape, value.text()) {
                fault = fault.suggest(word, words.iter().copied());
            }
            self.faults.reject(value, fault)
        })
    }

    fn convert(&mut self, shape: &Shape, value: &Value) -> Option<Value> {
        let text_if = |fits: &dyn Fn(&str) -> bool| {
            let text = value.shared_text().filter(|text| fits(text))?;
            Some(value.to_data(Data::Text(Arc::clone(text))))
        };
        match *shape {
            Shape::Any => Some(value.clone()),
            Shape::Text if value.is_null() => Some(value.to_text("")),
            // A list or map given for a parameter has a text too: its JSON.
            Shape::Text if value.fills.is_some() && value.text().is_none() => {
                Some(value.to_text(&value.to_json().to_string()))
            }
            Shape::Text => text_if(&|_| true),
            Shape::Word => text_if(&|text| !text.trim().is_empty()),
            Shape::Duration => text_if(&|text| parse_duration(text).is_ok()),
            Shape::Quantity => text_if(&|text| text.is_empty() || text.parse::<Quantity>().is_ok()),
            Shape::OneOf(words) => text_if(&|text| words.contains(&text)),
            Shape::Flag => Some(value.to_value(flag(value)?)),
            Shape::Integer(least, most) => {
                let number = value.count().or_else(|| without_point(value.text()?).parse().ok())?;
                (least..=most).contains(&number).then(|| value.to_value(number))
            }
            Shape::List(shape) => value
                .is_list()
                .then(|| value.to_list(value.items().iter().map(|item| self.value(shape, item)))),
            Shape::Map(shape) => value.is_map().then(|| {
                value.to_map(
                    value.entries().iter().map(|entry| entry.holding(self.value(shape, &entry.value))),
                )
            }),
            Shape::Record(_) | Shape::Loose(_) | Shape::Open(_) => {
                value.is_map().then(|| self.record(shape, value))
            }
            Shape::Unsupported(reason) => {
                self.faults.add(Fault::unsupported(value, reason));
                Some(value.clone())
            }
        }
    }

    fn record(&mut self, shape: &Shape, value: &Value) -> Value {
        let fields = shape.fields();
        let mut entries = Vec::with_capacity(value.entries().len());
        for entry in value.entries() {
            match (fields.iter().find(|field| field.name == &*entry.key), shape) {
                (Some(_), _) if entry.value.is_null() => {}
                (Some(field), _) => entries.push(entry.holding(self.value(&field.shape, &entry.value))),
                (None, Shape::Open(_)) => entries.push(entry.clone()),
                (None, Shape::Loose(_)) => {
                    let fault =
                        Fault::warning(&entry.key_span, format!("unknown field `{}` is ignored", entry.key));
                    self.faults.add(fault.suggest(&entry.key, fields.iter().map(|field| field.name)));
                }
                (None, _) => entries.extend(unknown_field(entry, fields, self.faults)),
            }
        }
        for field in fields.iter().filter(|field| field.required && self.whole) {
            if entries.iter().all(|entry| &*entry.key != field.name) {
                let fault = Fault::error(value, format!("missing field `{}`", field.name));
                entries.push(Entry::new(field.name, self.faults.reject(value, fault)));
            }
        }
        value.to_map(entries)
    }
}

/// Reports the field. If it is a misspelling, returns an invalid entry under the name that was meant, so that
/// this one is not reported as missing too.
fn unknown_field(entry: &Entry, fields: &[Field], faults: &mut Faults) -> Option<Entry> {
    let key = &*entry.key;
    let names = || fields.iter().map(|field| field.name);
    let parent = fields.iter().find(|field| field.shape.fields().iter().any(|inner| inner.name == key));
    let meant = closest(key, names());
    let help = match (key, meant, parent) {
        ("$patch", ..) => "`$patch: delete` removes a field of the template that `functionRef` names".into(),
        ("env" | "environment", None, _) => {
            "variables for the running function go in `serving.params`".into()
        }
        (_, Some(meant), _) => format!("did you mean `{meant}`?"),
        (_, None, Some(parent)) => format!("did you mean to put it under `{}`?", parent.name),
        (_, None, None) => format!("the fields here are {}", listing(names(), "and")),
    };
    faults.add(Fault::error(&entry.key_span, format!("unknown field `{key}`")).help(help));
    meant.map(|meant| Entry::new(meant, entry.value.to_invalid()))
}

/// Checks the keys of a map, but not its values, which may still hold placeholders.
pub(crate) fn check_keys(value: &Value, fields: &[Field], faults: &mut Faults) -> Value {
    if !value.is_map() {
        return Shape::Record(&[]).conform(value, faults);
    }
    value.to_map(value.entries().iter().filter_map(|entry| {
        let known = fields.iter().any(|field| field.name == &*entry.key);
        if known { Some(entry.clone()) } else { unknown_field(entry, fields, faults) }
    }))
}

/// Some exporters write every number with a point.
pub(crate) fn without_point(text: &str) -> &str {
    text.strip_suffix(".0").unwrap_or(text)
}

/// A boolean, in any spelling that Kubernetes reads as one.
pub(crate) fn flag(value: &Value) -> Option<bool> {
    match value.text()?.to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Words in backquotes, joined by commas and the conjunction.
pub(crate) fn listing<'a>(words: impl IntoIterator<Item = &'a str>, conjunction: &str) -> String {
    let words: Vec<_> = words.into_iter().map(|word| format!("`{word}`")).collect();
    match words.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} {conjunction} {last}", rest.join(", ")),
        _ => words.concat(),
    }
}
