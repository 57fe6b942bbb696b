//! Drives the dashboard in Chromium.

use std::process::Command;

use super::{outcome, repository};

pub(crate) const DASHBOARD_FUNCTIONS: &str = include_str!("../dashboard/functions.yaml");

/// The platform serves [`DASHBOARD_FUNCTIONS`].
pub(crate) fn use_dashboard(mut node: Command, dashboard: &str, gateway: &str, password: &str) {
    node.arg(repository().join("crates/funi/tests/dashboard/browser.js")).env("PASSWORD", password);
    node.env("DASHBOARD", format!("http://{dashboard}")).env("GATEWAY", format!("http://{gateway}"));
    let steps = outcome(&mut node, "").unwrap_or_else(|output| panic!("{output}"));
    assert!(steps.ends_with("signing out forgets the password\n"), "{steps}");
}
