//! What stands around the call path: the front door, the REST API, the dashboard and the autoscaler.

mod api;
pub mod autoscaler;
mod dashboard;
mod front;
mod history;
mod hosts;
mod login;
mod metrics;

pub use api::{Api, wire};
pub use dashboard::Dashboard;
pub use front::Front;
pub use history::History;
pub use hosts::Hosts;
pub use login::Login;
