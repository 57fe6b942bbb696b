//! `funi fn`, run as users run it.

#![expect(clippy::unwrap_used, reason = "a helper of tests fails as a test does")]

mod builtins;
mod commands;
mod harness;
mod loading;
mod lossless;
mod outside;
mod render;
mod safety;
mod starlark;
