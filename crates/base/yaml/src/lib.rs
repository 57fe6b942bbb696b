//! YAML documents that remember their text.
//!
//! [`parse`] reads text into [`Node`] trees whose clones share their collections, and [`emit`]
//! writes a tree afresh. A [`Document`] splices a changed tree into the text that it came from.
//! Scalars get the types that Kubernetes' tools give them.

mod document;
mod edit;
mod emit;
mod error;
mod json;
mod layout;
mod map;
mod node;
mod parse;
mod quote;
mod scalar;
mod scan;
mod span;
mod update;

pub use compact_str::CompactString;

pub use crate::document::{Document, Unwritable};
pub use crate::emit::{emit, emit_all, emit_styled};
pub use crate::error::{Error, ErrorKind};
pub use crate::layout::Layout;
pub use crate::map::{Entry, Key, Map};
pub use crate::node::{Node, Seq, Style, Value};
pub use crate::parse::{MAX_ALIAS_NODES, MAX_BYTES, MAX_DEPTH, parse, parse_one};
pub use crate::scalar::old_boolean;
pub use crate::span::{SourceId, Span};
