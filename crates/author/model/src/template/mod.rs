//! Parameters: declared, given, and substituted.

pub(crate) mod components;
pub(crate) mod overrides;
pub(crate) mod params;
pub(crate) mod placeholder;
