//! The `list-setters` function, which reports each setter's value, type and number of uses.

use std::collections::BTreeMap;

use anyhow::Result;
use funi_yaml::{Node, Value};

use super::{as_list, current_values, names, pattern_of, sorted_texts};
use crate::builtins::Call;
use crate::builtins::config::{field, pairs, scalar_text, text};
use crate::builtins::fields::FieldPath;
use crate::krm::{Finding, KPTFILE, Resource, Severity};

struct Setter {
    value: String,
    kind: &'static str,
    count: usize,
}

pub(crate) fn list(call: &mut Call<'_>) -> Result<()> {
    let mut setters = BTreeMap::new();
    for (name, value) in configured(&call.items)? {
        let texts = |list: Node| list.elements().iter().filter_map(Node::text).collect::<Vec<_>>().join(", ");
        let (value, kind) =
            as_list(&value).map_or((value, "str"), |list| (format!("[{}]", texts(list)), "array"));
        setters.insert((name, kind != "array"), Setter { value, kind, count: 0 });
    }
    let everything = FieldPath::everything();
    let uses = call.each(|item| {
        let mut uses = Vec::new();
        everything.update(&mut item.node, &mut |field, _| {
            uses.extend(pattern_of(field).into_iter().flat_map(|pattern| uses_in(field, pattern)));
            Ok(None)
        })?;
        Ok(uses)
    })?;
    for (name, used) in uses.into_iter().flatten() {
        let kind = used.kind;
        let setter = setters.entry((name, kind != "array")).or_insert(used);
        setter.count += 1;
        if setter.kind == "str" {
            setter.kind = kind;
        }
    }
    if setters.is_empty() {
        call.findings.push(Finding::new(Severity::Warning, "no setters found"));
    }
    for ((name, _), Setter { value, kind, count }) in setters {
        call.info(format!("Name: {name}, Value: {value}, Type: {kind}, Count: {count}"));
    }
    Ok(())
}

fn uses_in(field: &Node, pattern: &str) -> Vec<(String, Setter)> {
    let kind = match field.value() {
        Value::Map(_) => return Vec::new(),
        Value::Seq(_) => "array",
        Value::Null => "null",
        Value::Bool(_) => "bool",
        Value::Int(_) => "int",
        Value::Float(_) => "float",
        Value::String(_) => "str",
    };
    let setter = |name: &str, value: String| (name.into(), Setter { value, kind, count: 0 });
    match scalar_text(field) {
        Some(text) => current_values(pattern, &text)
            .into_iter()
            .map(|(name, value)| setter(name, value.into()))
            .collect(),
        None => names(pattern)
            .take(1)
            .map(|name| setter(name, format!("[{}]", sorted_texts(field).join(", "))))
            .collect(),
    }
}

/// Returns the values that the Kptfile's pipeline passes to `apply-setters`.
fn configured(items: &[Resource]) -> Result<BTreeMap<String, String>> {
    let in_file =
        |path: &str| items.iter().find(|item| item.path.as_deref() == Some(path)).map(|item| &item.node);
    let mut values = BTreeMap::new();
    for step in
        in_file(KPTFILE).and_then(|it| it.at(&["pipeline", "mutators"])).map_or(&[][..], Node::elements)
    {
        if text(step, "image")?.contains("apply-setters") {
            let config = in_file(&text(step, "configPath")?);
            values.extend(pairs(
                config.map_or(field(step, "configMap"), |config| field(config, "data")),
                "data",
            )?);
        }
    }
    Ok(values)
}
