//! A YAML library that preserves the original text.
//!
//! [`parse`] reads text into [`Node`] trees, whose clones share their collections, and [`emit`]
//! writes a tree as new text. A [`Document`] splices a changed tree into the text that it came
//! from. Scalars get the same types as in Kubernetes' tools.

mod document;
mod edit;
mod emit;
mod error;
mod json;
mod layout;
mod limits;
mod node;
mod parse;
mod quote;
mod scan;
mod span;
mod split;
mod update;

pub use compact_str::CompactString;

pub use crate::document::{Document, Unwritable};
pub use crate::emit::{emit, emit_all, emit_styled};
pub use crate::error::{Error, ErrorKind};
pub use crate::layout::Layout;
pub use crate::limits::{MAX_ALIAS_NODES, MAX_BYTES, MAX_DEPTH};
pub use crate::node::map::{Entry, Key, Map};
pub use crate::node::scalar::old_boolean;
pub use crate::node::{Node, Seq, Style, Value};
pub use crate::parse::{parse, parse_one};
pub use crate::span::{SourceId, Span};
