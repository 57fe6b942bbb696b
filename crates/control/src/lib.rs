//! What stands around the call path: the front door, the REST API and the autoscaler.

mod api;
pub mod autoscaler;
mod front;
mod hosts;
mod login;
mod metrics;

pub use api::{Api, wire};
pub use front::Front;
pub use hosts::Hosts;
pub use login::Login;
