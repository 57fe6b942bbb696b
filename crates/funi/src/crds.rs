//! `funi crds`: prints the custom resource definitions.

use std::io::{self, Write};

use anyhow::Context;
use funi_yaml::{Layout, Node};
use serde_json::Value;

pub(crate) fn run() -> anyhow::Result<()> {
    print(funi_cluster::crds())
}

/// Prints resources for `kubectl apply`.
pub(crate) fn print(resources: impl IntoIterator<Item = Value>) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match resources.into_iter().try_for_each(|resource| {
        write!(stdout, "---\n{}", funi_yaml::emit_styled(&Node::from(resource), Layout::WIDE))
    }) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        printed => printed.context("cannot write the output"),
    }
}
