//! `funi up`, from the outside.
#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

mod dashboard;
mod edits;
mod forked;
mod gateway;
mod lifecycle;
mod manual;
mod secrets;
mod starlark;
