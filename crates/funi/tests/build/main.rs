//! From source to a running function: `new`, `up`, `template` and `build`, from the outside.
#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

mod harness;
mod new;
mod source;
