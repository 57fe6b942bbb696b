//! The chart and the operator on a real cluster. `tools/test-cluster` runs these.
#![cfg(test)]

mod api;
mod builds;
mod chart;
mod dashboard;
mod events;
mod faults;
mod functions;
mod harness;
mod queue;
mod scaling;
mod status;
mod story;
#[path = "../support/mod.rs"]
mod support;
mod templates;
