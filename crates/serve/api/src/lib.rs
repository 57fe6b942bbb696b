//! What stands around the call path: the gateway's port, the REST API, functions' status, metrics and the dashboard.

mod api;
mod dashboard;
mod dashboard_link;
mod front;
mod history;
mod hosts;
mod login;
mod metrics;
mod status;
pub mod wire;

pub use api::Api;
pub use dashboard::Dashboard;
pub use front::Front;
pub use history::{History, Sample};
pub use hosts::Hosts;
pub use login::Login;
