//! The child processes in which this program runs parts of itself.

use std::process::Command;

use anyhow::{Context, anyhow};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Helper {
    Janitor,
    Render,
    Starlark,
    StarlarkPod,
    StarlarkJob,
}

impl Helper {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Janitor => {
                funi_host::janitor::run(std::io::stdin().lock());
                Ok(())
            }
            Self::Render => {
                let mut outcome = Vec::new();
                funi_package::render_for_parent(std::io::stdin().lock(), &mut outcome)?;
                crate::stdout::print(outcome)
            }
            Self::Starlark => funi_starlark_replica::serve(),
            Self::StarlarkJob => funi_starlark_replica::run_in_pod(),
            Self::StarlarkPod => funi_starlark_replica::serve_in_pod(),
        }
    }
}

pub(crate) fn janitor() -> anyhow::Result<Command> {
    let mut command = Command::new(own_path()?);
    command.args(["helper", "janitor"]);
    Ok(command)
}

pub(crate) fn starlark_replica() -> anyhow::Result<Vec<String>> {
    Ok(vec![own_path()?, "helper".into(), "starlark".into()])
}

pub(crate) fn renderer() -> anyhow::Result<Vec<String>> {
    Ok(vec![own_path()?, "helper".into(), "render".into()])
}

fn own_path() -> anyhow::Result<String> {
    let path = std::env::current_exe().context("cannot find this program's own file")?;
    path.into_os_string().into_string().map_err(|path| anyhow!("the path {} is not UTF-8", path.display()))
}
