//! Setters are fields with the line comment `# kpt-set: PATTERN`, where the pattern has a `${name}`
//! for each value.

mod apply;
mod create;
mod list;

use anyhow::Result;
use funi_yaml::{Node, SourceId};

pub(crate) use self::apply::apply;
pub(crate) use self::create::create;
pub(crate) use self::list::list;

const COMMENT_PREFIX: &str = "kpt-set: ";

fn pattern_of(field: &Node) -> Option<&str> {
    field
        .comment()?
        .strip_prefix("# ")?
        .strip_prefix(COMMENT_PREFIX)
        .map(str::trim)
        .filter(|pattern| !pattern.is_empty())
}

/// Splits a pattern into pairs of literal text and the name of the `${…}` that follows it.
fn pieces(pattern: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let mut rest = Some(pattern);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let Some((plain, (name, tail))) =
            text.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?)))
        else {
            return Some((text, None));
        };
        rest = Some(tail);
        Some((plain, Some(name)))
    })
}

fn names(pattern: &str) -> impl Iterator<Item = &str> {
    pieces(pattern).filter_map(|(_, name)| name)
}

/// Replaces each `${name}` in `pattern`, in a single pass.
pub(crate) fn fill(pattern: &str, mut value_of: impl FnMut(&str) -> Result<String>) -> Result<String> {
    pieces(pattern)
        .map(|(plain, name)| Ok(plain.to_owned() + &name.map_or(Ok(String::new()), &mut value_of)?))
        .collect()
}

/// Infers the values that turned `pattern` into `text`, matching greedily. Returns nothing if any
/// value would be empty.
fn current_values<'a>(pattern: &'a str, text: &'a str) -> Vec<(&'a str, &'a str)> {
    let pieces: Vec<_> = pieces(pattern).collect();
    let split = || {
        let mut rest = text.split_once(pieces[0].0)?.1;
        rest = rest.rsplit_once(pieces.last()?.0)?.0;
        let mut values = Vec::new();
        for (position, (plain, name)) in pieces[..pieces.len() - 1].iter().enumerate().rev() {
            let (before, value) = if position == 0 { ("", rest) } else { rest.rsplit_once(plain)? };
            values.push(((*name)?, Some(value).filter(|value| !value.is_empty())?));
            rest = before;
        }
        Some(values)
    };
    split().unwrap_or_default()
}

/// Parses a setter's value as a YAML list, if it is one.
fn as_list(value: &str) -> Option<Node> {
    funi_yaml::parse_one(value, SourceId::NONE).ok().filter(|node| node.as_seq().is_some())
}

fn sorted_texts(list: &Node) -> Vec<String> {
    let mut texts: Vec<String> =
        list.elements().iter().map(|it| it.text().unwrap_or_default().into()).collect();
    texts.sort();
    texts
}
