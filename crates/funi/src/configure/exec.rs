//! `funi fn exec`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use funi_kpt::krm::{Resource, Selection, resource_list};
use funi_kpt::pipeline::{ConfigSource, Evaluation, Function, Journal, Options};

use super::{environment, print, progress, read_standard_input};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A built-in function, such as set-labels:v0.1. Without it, the kind of the configuration decides
    function: Option<String>,
    /// A Starlark script
    #[arg(long, value_name = "FILE", conflicts_with = "function")]
    star: Option<PathBuf>,
    /// An environment variable for a script; without a value, this shell's
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let options = Options { environment: environment(&args.env), ..Options::default() };
    let input = read_standard_input()?;
    let config = input.function_config();
    let function = match (&args.function, &args.star) {
        (Some(name), _) => Function::image(name, None, &options)?,
        (_, Some(script)) => Function::script(script)?,
        _ => config.and_then(Function::for_config).context(
            "the kind of `functionConfig` belongs to no built-in function; name one, as in `funi fn exec set-labels`",
        )?,
    };
    ensure!(function.is_built_in(), "{} is not built in", args.function.as_deref().unwrap_or_default());
    let evaluation = Evaluation {
        function: &function,
        config: &config.cloned().map_or(ConfigSource::None, ConfigSource::Inline),
        selection: &Selection::default(),
        options: &options,
        root: &std::env::current_dir()?,
        places: false,
    };
    let mut journal = Journal::new(None);
    let outcome = funi_kpt::pipeline::eval(&evaluation, input.resources()?, &mut journal);
    journal.logs().for_each(progress);
    let items = match &outcome {
        Ok(resources) => resources.iter().map(Resource::with_location).collect(),
        Err(_) => input.items(),
    };
    print(resource_list(items, config, &journal.findings().cloned().collect::<Vec<_>>()))?;
    outcome.map(drop)
}
