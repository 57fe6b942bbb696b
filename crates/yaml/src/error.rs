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
