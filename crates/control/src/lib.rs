//! What stands around the call path: the front door and the autoscaler.

pub mod autoscaler;
mod front;
mod hosts;
mod metrics;

pub use front::Front;
pub use hosts::Hosts;
