//! The rules for names, which end up in URLs, host names and file names.

use crate::report::{Problem, Problems};
use crate::tree::Value;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name:?} is not a valid name: {rule}")]
pub struct InvalidName {
    name: String,
    rule: &'static str,
}

fn require(holds: bool, name: &str, rule: &'static str) -> Result<(), InvalidName> {
    if holds { Ok(()) } else { Err(InvalidName { name: name.chars().take(80).collect(), rule }) }
}

fn is_label_byte(byte: u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-'
}

/// Checks the name of a function or namespace, which must be a DNS label (RFC 1123).
pub fn validate_name(name: &str) -> Result<(), InvalidName> {
    require((1..=63).contains(&name.len()), name, "use 1 to 63 characters")?;
    require(name.bytes().all(is_label_byte), name, "use only lower-case letters, digits and `-`")?;
    require(!name.starts_with('-') && !name.ends_with('-'), name, "start and end with a letter or digit")
}

/// Checks a secret's name or one of its keys, which must be a plain file name under Kubernetes's
/// rule for keys.
pub fn validate_secret_name(name: &str) -> Result<(), InvalidName> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    require((1..=253).contains(&name.len()), name, "use 1 to 253 characters")?;
    require(name.bytes().all(is_allowed), name, "use only letters, digits, `-`, `_` and `.`")?;
    require(name != "." && !name.starts_with(".."), name, "it would name a folder")
}

pub(crate) type Rule = fn(&str) -> Result<(), InvalidName>;

/// Reports a name that breaks the rule, and suggests a valid one.
pub(crate) fn check(value: &Value, rule: Rule, problems: &mut Problems) {
    let Some((name, Err(error))) = value.text().map(|name| (name, rule(name))) else { return };
    let lower = name.to_lowercase();
    let words = lower.split(|character: char| !character.is_ascii_alphanumeric());
    let fixed = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let problem = Problem::error(value, error.to_string());
    problems.add(if rule(&fixed).is_ok() {
        problem.help(format!("did you mean `{fixed}`?"))
    } else {
        problem
    });
}
