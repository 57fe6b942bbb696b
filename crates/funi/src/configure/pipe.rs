//! `funi fn source` and `funi fn sink`, the two ends of a pipe.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use funi_kpt::krm::{File, Resource, resource_list, unwrapped};
use funi_yaml::SourceId;

use super::output::Destination;
use super::{leak, print, read_package, read_standard_input};

#[derive(clap::Args)]
pub(super) struct SourceArgs {
    /// The package
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Put this file in the list as the function's configuration
    #[arg(long, value_name = "FILE")]
    fn_config: Option<PathBuf>,
    /// A resource list, or plain documents
    #[arg(short, long, default_value = "stdout", value_parser = ["stdout", "unwrap"])]
    output: String,
    #[arg(long, hide = true)]
    include_meta_resources: bool,
}

#[derive(clap::Args)]
pub(super) struct SinkArgs {
    /// A folder that does not exist yet
    dir: PathBuf,
}

pub(super) fn source(args: &SourceArgs) -> Result<()> {
    ensure!(
        !args.include_meta_resources,
        "--include-meta-resources is not needed: functions always see Kptfiles"
    );
    let config = args
        .fn_config
        .as_ref()
        .map(|path| File::read(path, &path.to_string_lossy(), SourceId::NONE))
        .transpose()?;
    let config = config.as_ref().map(File::only_resource).transpose()?;
    let mut package = read_package(&args.dir)?;
    if args.output == "unwrap" {
        print(&unwrapped(&package.resources)?)?;
    } else {
        package.resources.iter_mut().for_each(Resource::move_to_root_package);
        print(resource_list(package.resources.iter().map(Resource::with_location).collect(), config, &[]))?;
    }
    leak(package);
    Ok(())
}

pub(super) fn sink(args: &SinkArgs) -> Result<()> {
    let destination = Destination::new_folder(&args.dir)?;
    let input = read_standard_input()?;
    ensure!(!input.is_empty(), "standard input is empty; did the command before `sink` fail?");
    let mut resources = input.resources()?;
    resources.iter_mut().for_each(Resource::forget_ids);
    destination.export(&args.dir, &[], &funi_kpt::pipeline::place(resources)?)
}
