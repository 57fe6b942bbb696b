//! Catalogs of functions: their entries and publishers, trust in them, and their website.
//!
//! A [`registry`] is a folder of sources. Building it gives catalogs: files that hold their entries whole, code
//! included, so that one digest or signature covers all that a catalog can run. [`Catalogs`] opens those that a
//! package needs and the user has granted. It keeps each in the [`Cache`] as an index, of which a lookup reads
//! only the entries that it wants.

pub mod builtin;
mod cache;
mod catalogs;
pub mod copy;
mod describe;
mod digest;
mod document;
mod entry;
mod example;
mod fetch;
mod index;
mod program;
pub mod range;
mod readme;
mod reference;
pub mod registry;
mod schema;
pub mod signature;
mod site;
mod snapshot;
mod terminal;
mod trust;

pub use crate::cache::Cache;
pub use crate::catalogs::{Catalogs, Found, named_catalogs};
pub use crate::describe::markdown;
pub use crate::digest::Digest;
pub use crate::entry::{Container, Entry, File, Summary, Version};
pub use crate::example::{Answer, Example, FunctionExample, Request, TemplateExample};
pub use crate::fetch::oci::push;
pub use crate::index::Catalog;
pub use crate::reference::Reference;
pub use crate::schema::{Mismatch, Schema};
pub use crate::snapshot::Snapshot;
pub use crate::terminal::{printable_json, table};
pub use crate::trust::{Grant, Trust};

#[cfg(test)]
mod tests;
