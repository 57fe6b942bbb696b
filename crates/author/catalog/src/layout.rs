//! The fixed names in a registry's sources and in the folder that is built from them.

pub(crate) const PUBLISHERS: &str = "publishers";
pub(crate) const PUBLISHER_FILE: &str = "publisher.yaml";
pub(crate) const CATALOGS: &str = "catalogs";
/// The name of the catalog that holds the entries of all publishers.
pub(crate) const AGGREGATE: &str = "aggregate";
pub(crate) const LATEST: &str = "latest.yaml";
/// The publisher of the built-in catalog.
pub const BUILTIN_PUBLISHER: &str = "funi";
