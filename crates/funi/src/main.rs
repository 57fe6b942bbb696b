//! The `funi` command line.

mod client;
mod configure;
mod crds;
mod generate;
mod helper;
mod logging;
mod operator;
mod package;
mod resolve;
mod run;
mod serving;
mod up;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Functions over HTTP, on events and over Kubernetes configuration.
#[derive(Parser)]
#[command(name = "funi", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a package's functions on this machine, and follow its edits
    Up(up::Args),
    /// Print a package with its templates and parameters filled in, or all its faults
    Resolve(resolve::Args),
    /// Run a template once, to completion
    Run(run::Args),
    /// Run functions over Kubernetes configuration, as kpt does
    Fn(configure::Args),
    #[command(flatten)]
    Client(client::Command),
    /// Print a stack file's or a store's functions as OpenFaaS Function resources
    Generate(generate::Args),
    /// Print the custom resource definitions for Kubernetes
    Crds,
    /// Run the operator and the gateway for a Kubernetes cluster
    Operator(operator::Args),
    #[command(hide = true)]
    Helper { helper: helper::Helper },
}

fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| configure::exit_on_usage(&error));
    let mut status = ExitCode::SUCCESS;
    let result = match cli.command {
        Command::Run(args) => run::run(&args).map(|own| status = own),
        Command::Fn(args) => configure::run(&args),
        Command::Up(args) => up::run(&args),
        Command::Client(command) => client::run(command),
        Command::Generate(args) => generate::run(&args),
        Command::Crds => crds::run(),
        Command::Operator(args) => operator::run(&args),
        Command::Helper { helper } => helper.run(),
        Command::Resolve(args) => resolve::run(&args),
    };
    result.map_or_else(
        |error| {
            anstream::eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| status,
    )
}
