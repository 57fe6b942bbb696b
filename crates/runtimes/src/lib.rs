//! The Starlark replica.
