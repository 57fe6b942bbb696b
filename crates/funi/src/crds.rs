//! `funi crds`: prints the custom resource definitions.

use std::io::Write;

use funi_yaml::{Layout, Node};
use serde_json::Value;

pub(crate) fn run() -> anyhow::Result<()> {
    print(funi_kubernetes::crds())
}

/// Prints resources for `kubectl apply`.
pub(crate) fn print(resources: impl IntoIterator<Item = Value>) -> anyhow::Result<()> {
    let emit = |resource| funi_yaml::emit_styled(&Node::from(resource), Layout::WIDE);
    crate::stdout::print_with(|out| {
        resources.into_iter().try_for_each(|resource| write!(out, "---\n{}", emit(resource)))
    })
}
