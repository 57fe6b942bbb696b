//! Kubernetes resources, packages on disk, and the `ResourceList` that functions exchange.

pub mod annotations;
mod assemble;
mod commit;
mod error;
mod files;
mod finding;
mod package;
mod resource;
mod selector;
mod stream;
mod walk;

pub use crate::assemble::{Change, assemble, unwrapped};
pub use crate::commit::commit;
pub use crate::error::Error;
pub use crate::files::{Files, Found, normalize, parent_of};
pub use crate::finding::{Finding, Severity};
pub use crate::package::{File, KPTFILE, Package, is_built_catalog};
pub use crate::resource::{Resource, missing_identity};
pub use crate::selector::{Selection, Selector};
pub use crate::stream::{Stream, resource_list};
pub use crate::walk::read_ignore_file;
