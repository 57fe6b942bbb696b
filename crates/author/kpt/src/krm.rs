//! Kubernetes resources, packages on disk, and the `ResourceList` that functions exchange.

pub mod annotations;
mod assemble;
mod commit;
mod error;
mod files;
mod finding;
mod identity;
mod package;
mod resource;
mod selector;
mod source_file;
mod stream;
mod walk;

pub use crate::krm::assemble::{Change, assemble, unwrapped};
pub use crate::krm::commit::commit;
pub use crate::krm::error::Error;
pub use crate::krm::files::{Files, Found, normalize, parent_of};
pub use crate::krm::finding::{Finding, Severity};
pub use crate::krm::identity::missing_identity;
pub use crate::krm::package::Package;
pub use crate::krm::resource::Resource;
pub use crate::krm::selector::{Selection, Selector};
pub use crate::krm::source_file::{File, KPTFILE, is_built_catalog};
pub use crate::krm::stream::{Stream, resource_list};
pub use crate::krm::walk::read_ignore_file;
