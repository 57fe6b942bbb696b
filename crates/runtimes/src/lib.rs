//! Runs functions that are given as source code.

pub mod starlark;
