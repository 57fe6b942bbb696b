//! `funi fn render`.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use funi_kpt::krm::{Files, Resource, assemble};
use funi_kpt::pipeline::{Journal, Options, Rendered};

use super::output::{self, Destination};
use super::{environment, leak, progress, read_package};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The package
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Let steps with `exec` run programs of this machine
    #[arg(long)]
    allow_exec: bool,
    /// Give containers the network
    #[arg(long)]
    allow_network: bool,
    /// An environment variable for scripts and containers; without a value, this shell's
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    #[command(flatten)]
    output: output::Args,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let options = Options {
        allow_exec: args.allow_exec,
        network: args.allow_network,
        environment: environment(&args.env),
        ..args.output.options()?
    };
    let destination = args.output.destination()?;
    let mut package = read_package(&args.dir)?;
    let (files, mut journal) = (Files::new(package.root.clone()), Journal::new(Some(&progress)));
    let outcome = funi_kpt::pipeline::render(&mut package, &files, &options, &mut journal);
    let failed = !outcome.as_ref().is_ok_and(|rendered| rendered.failure.is_none());
    let Rendered { mut resources, package_count, failure } = args.output.record(&journal, outcome, failed)?;

    match (destination, failure) {
        (Destination::InPlace, None) => {
            args.output.apply(&package.root, assemble(&package.files, &resources)?)?;
        }
        (Destination::InPlace, Some(failure)) if !args.output.is_dry_run() => {
            let kept: HashSet<_> = resources.iter().map(Resource::full_path).collect();
            package.files.retain(|file| kept.contains(&file.path));
            args.output.apply(&package.root, assemble(&package.files, &resources)?)?;
            progress("The steps before the failure are saved, as the Kptfile asks.\n");
            return Err(failure);
        }
        (_, Some(failure)) => return Err(failure),
        (_, None) => {
            resources.iter_mut().for_each(Resource::move_to_root_package);
            journal.order(&mut resources);
            destination.export(&package.root, &package.files, &resources)?;
        }
    }
    progress(&format!(
        "Successfully executed {} function(s) in {package_count} package(s).\n",
        journal.step_count()
    ));
    leak((package, resources, journal));
    Ok(())
}
