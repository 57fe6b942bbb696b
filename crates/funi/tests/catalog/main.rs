//! The registry and its catalogs, as publishers and their users meet them.
#![cfg(test)]

mod builtin;
mod check;
mod functions;
mod guide;
mod harness;
mod publish;
mod services;
#[path = "../support/mod.rs"]
mod support;
mod templates;
mod trust;
