//! The `apply-setters` function, which gives values to the fields that are marked as setters.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use funi_yaml::{Node, Seq};

use super::{as_list, current_values, fill, names, pattern_of};
use crate::builtins::Call;
use crate::builtins::config::scalar_text;
use crate::builtins::fields::{FieldPath, with_text, with_value};
use crate::krm::Finding;

pub(crate) fn apply(call: &mut Call<'_>) -> Result<()> {
    let setters: HashMap<_, _> = call.data()?.into_iter().collect();
    let everything = FieldPath::everything();
    let any = call.report_each(|item| {
        let mut findings = Vec::new();
        everything.update(&mut item.node, &mut |field, field_path| {
            let pattern =
                pattern_of(field).filter(|pattern| names(pattern).any(|name| setters.contains_key(name)));
            let Some(pattern) = pattern.filter(|_| field.as_map().is_none()) else { return Ok(None) };
            let (text, new) =
                set(field, field_path, pattern, &setters).with_context(|| format!("`{field_path}`"))?;
            findings.push(Finding::info(format!("set field value to {text:?}")).at_field(field_path));
            Ok(Some(new))
        })?;
        Ok(findings)
    })?;
    if !any {
        call.info("no matches for input setter(s)");
    }
    Ok(())
}

/// Returns the filled-in pattern, and a copy of the field with that value.
fn set(
    field: &Node,
    field_path: &str,
    pattern: &str,
    setters: &HashMap<String, String>,
) -> Result<(String, Node)> {
    let current = scalar_text(field);
    let inferred = current.as_ref().map(|current| current_values(pattern, current)).unwrap_or_default();
    let text = fill(pattern, |name| {
        let inferred = || inferred.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into());
        setters
            .get(name)
            .cloned()
            .or_else(inferred)
            .with_context(|| format!("the setter `{name}` needs a value"))
    })?;
    if current.is_some() {
        return Ok((text.clone(), with_text(field, field_path, &text)));
    }
    let is_one_setter = names(pattern).next().is_some_and(|name| name.len() + 3 == pattern.len());
    ensure!(is_one_setter, "the comment of a list must name one setter and nothing else, unlike `{pattern}`");
    let list = if text.is_empty() { Some(Seq::default().into()) } else { as_list(&text) };
    let list = list.with_context(|| format!("the field is a list, but {text:?} is not"))?;
    Ok((text, with_value(field, list)))
}
