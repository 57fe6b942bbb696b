//! Declares parameters, binds values to them, and substitutes those values.

pub(crate) mod components;
pub(crate) mod overrides;
pub(crate) mod params;
pub(crate) mod placeholder;
