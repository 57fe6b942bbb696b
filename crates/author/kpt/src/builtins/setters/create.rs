//! The `create-setters` function, which adds setter comments to the fields that have given values.

use anyhow::{Result, ensure};
use funi_yaml::Node;

use super::{COMMENT_PREFIX, as_list, sorted_texts};
use crate::builtins::Call;
use crate::builtins::fields::FieldPath;
use crate::krm::Finding;

pub(crate) fn create(call: &mut Call<'_>) -> Result<()> {
    let (mut scalars, mut lists) = (Vec::new(), Vec::new());
    for (name, value) in call.data()? {
        ensure!(!value.is_empty(), "the setter `{name}` needs the value to look for");
        match as_list(&value) {
            Some(list) => lists.push((name, sorted_texts(&list))),
            None => scalars.push((name, value)),
        }
    }
    ensure!(!scalars.is_empty() || !lists.is_empty(), "the configuration names no setters");
    scalars.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));

    let pattern_for = |field: &Node| match field.text() {
        Some(text) => scalar_pattern(&text, &scalars).map(|pattern| (pattern, text.into_owned())),
        None if field.as_seq().is_some() && !lists.is_empty() => {
            let texts = sorted_texts(field);
            let (name, _) = lists.iter().find(|(_, values)| *values == texts)?;
            Some((format!("${{{name}}}"), format!("[{}]", texts.join(" "))))
        }
        None => None,
    };
    let everything = FieldPath::everything();
    let any = call.report_each(|item| {
        let mut findings = Vec::new();
        everything.update(&mut item.node, &mut |field, field_path| {
            Ok(pattern_for(field).map(|(pattern, value)| {
                let (comment, mut new) = (format!("{COMMENT_PREFIX}{pattern}"), field.clone());
                new.set_comment(&comment);
                let message = format!("Added line comment {comment:?} for field with value {value:?}");
                findings.push(Finding::info(message).at_field(field_path));
                new
            }))
        })?;
        Ok(findings)
    })?;
    ensure!(any, "no field has the value of any of the setters");
    Ok(())
}

/// Replaces each setter's value in `text` with `${name}`. If two match at the same position, the
/// earlier setter wins.
fn scalar_pattern(text: &str, setters: &[(String, String)]) -> Option<String> {
    if text.contains('\n') || !setters.iter().any(|(_, value)| text.contains(value)) {
        return None;
    }
    let (mut pattern, mut rest) = (String::new(), text);
    while let Some(first) = rest.chars().next() {
        if let Some((name, value)) = setters.iter().find(|(_, value)| rest.starts_with(value)) {
            pattern.extend(["${", name, "}"]);
            rest = &rest[value.len()..];
        } else {
            pattern.push(first);
            rest = &rest[first.len_utf8()..];
        }
    }
    Some(pattern)
}
