//! Why a text could not be read.

use crate::{MAX_ALIAS_NODES, MAX_BYTES, MAX_DEPTH, Span};

/// A fault in a text. Its message leaves the place to the caller, who knows the file's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind}")]
pub struct Error {
    pub kind: ErrorKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ErrorKind {
    #[error("invalid YAML: {0}")]
    Syntax(String),
    #[error("the key `{key}` appears twice in one map")]
    DuplicateKey { key: String, first: Span },
    #[error("a map or list cannot be a key; if this is text that starts with `{{{{`, quote it")]
    ComplexKey,
    #[error("`<<` merges a map or a list of maps")]
    BadMerge,
    #[error("`{text}` is not a valid !!{tag}")]
    BadTag { text: String, tag: String },
    #[error("an alias cannot refer to a value that contains it")]
    CyclicAlias,
    #[error("aliases expand to more than {MAX_ALIAS_NODES} values")]
    AliasLimit,
    #[error("values are nested more than {MAX_DEPTH} levels deep")]
    DepthLimit,
    #[error("the text is larger than {} MiB", MAX_BYTES >> 20)]
    SizeLimit,
    #[error("expected one YAML document, but here starts another")]
    SecondDocument,
}

/// What copying from a web page or a chat leaves in the line at `at` or the one before it, where the parser's own
/// message would not name it.
pub(crate) fn pasting_fault(text: &str, at: usize) -> Option<(usize, &'static str)> {
    let start = text[..at].rmatch_indices('\n').nth(1).map_or(0, |(index, _)| index + 1);
    let end = text[at..].find('\n').map_or(text.len(), |length| at + length);
    if text[at..].starts_with("```") {
        return Some((at, "this line is a fence of Markdown; remove it"));
    }
    let no_break =
        [":\u{a0}", "-\u{a0}", "\n\u{a0}"].into_iter().find_map(|mark| text[start..end].find(mark));
    no_break.map(|index| (start + index + 1, "this is a no-break space; type a plain space in its place"))
}
