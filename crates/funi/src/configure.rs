//! `funi fn`: functions over configuration, with kpt's commands and flags.

mod eval;
mod exec;
mod output;
mod pipe;
mod render;

use std::io::{Read, Write};

use anyhow::{Context, Result};
use funi_kpt::krm::{Package, Stream};

use crate::stdout::print;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    /// For scripts that were written for kpt. Output is never cut.
    #[arg(long, global = true, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    truncate_output: Option<bool>,
    /// For scripts that were written for kpt. Errors always show their causes.
    #[arg(long, global = true, hide = true)]
    stack_trace: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run one function over a package
    #[command(after_help = "Examples:
  funi fn eval -i set-namespace -- namespace=staging
  funi fn eval --star limits.star --match-kind Deployment --diff
  funi fn eval --fn-config owners.yaml --trusted-catalog catalog.yaml")]
    Eval(Box<eval::Args>),
    /// Run the pipelines of a package's Kptfiles
    #[command(after_help = "Examples:
  funi fn render
  funi fn render --check")]
    Render(render::Args),
    /// Print a package as a list of resources
    #[command(after_help = "Examples:
  funi fn source app | funi fn eval - -i set-labels -- tier=web | funi fn sink labelled")]
    Source(pipe::SourceArgs),
    /// Write the resources on standard input into a new folder
    #[command(after_help = "Examples:
  kustomize build overlay | funi fn sink plain")]
    Sink(pipe::SinkArgs),
    /// Be a built-in function for kustomize or kpt, on standard input and output
    #[command(after_help = "Examples:
  kpt fn eval --exec 'funi fn exec set-labels' -- tier=web")]
    Exec(exec::Args),
}

pub(crate) fn run(args: &Args) -> Result<()> {
    funi_kpt::pipeline::on_workers(|| match &args.command {
        Command::Eval(args) => eval::run(args),
        Command::Render(args) => render::run(args),
        Command::Source(args) => pipe::source(args),
        Command::Sink(args) => pipe::sink(args),
        Command::Exec(args) => exec::run(args),
    })
}

/// Exits after a command-line error. As in kpt, `fn` always fails with status 1.
pub(crate) fn exit_on_usage(error: &clap::Error) -> ! {
    _ = error.print();
    let is_fn = std::env::args_os().nth(1).is_some_and(|command| command == "fn");
    std::process::exit(if is_fn { error.exit_code().min(1) } else { error.exit_code() })
}

fn progress(lines: &str) {
    _ = std::io::stderr().write_all(lines.as_bytes());
}

fn read_package(folder: &std::path::Path) -> Result<Package> {
    let package = Package::read(folder)?;
    package.warnings.iter().for_each(|warning| progress(&format!("warning: {warning}\n")));
    Ok(package)
}

fn read_standard_input() -> Result<Stream> {
    let mut bytes = Vec::new();
    let mut input = std::io::stdin().take(funi_yaml::MAX_BYTES as u64 + 1);
    input.read_to_end(&mut bytes).context("cannot read standard input")?;
    Ok(Stream::parse("standard input", bytes)?)
}

/// Leaks a value. The process is about to exit, which frees many small allocations much faster than
/// dropping them does.
fn leak<T>(value: T) {
    std::mem::forget(value);
}

/// Parses the `-e NAME[=VALUE]` flags. A name without a value passes on that environment variable,
/// if it is set.
fn environment(variables: &[String]) -> Vec<(String, String)> {
    let variable = |text: &String| match text.split_once('=') {
        Some((name, value)) => Some((name.into(), value.into())),
        None => Some((text.clone(), std::env::var(text).ok()?)),
    };
    variables.iter().filter_map(variable).collect()
}
