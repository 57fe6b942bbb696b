//! What to build, and with which options.

use std::collections::BTreeMap;

use funi_model::Workload;

use crate::logins::Logins;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Build arguments, which override the function's own.
    pub arguments: BTreeMap<String, String>,
    pub build_options: Vec<String>,
    /// The platforms to build for, which override the function's own.
    pub platforms: Vec<String>,
    /// Whether the image is to be pushed. If not, the platforms that the function lists are
    /// ignored.
    pub is_for_registry: bool,
    /// Whether to build even if nothing has changed, without cached layers.
    pub no_cache: bool,
    /// Whether to build even if nothing has changed, after pulling the newest base images.
    pub pulls: bool,
}

pub struct Order<'a> {
    pub workload: &'a Workload,
    pub options: &'a Options,
    pub logins: &'a Logins,
}
