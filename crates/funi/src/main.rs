//! The `funi` command line.

mod client;
mod configure;
mod helper;
mod logging;
mod package;
mod resolve;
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
    /// Run functions over Kubernetes configuration, as kpt does
    Fn(configure::Args),
    #[command(flatten)]
    Client(client::Command),
    #[command(hide = true)]
    Helper { helper: helper::Helper },
}

fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| configure::exit_on_usage(&error));
    let result = match cli.command {
        Command::Fn(args) => configure::run(&args),
        Command::Up(args) => up::run(&args),
        Command::Client(command) => client::run(command),
        Command::Helper { helper } => helper.run(),
        Command::Resolve(args) => resolve::run(&args),
    };
    result.map_or_else(
        |error| {
            anstream::eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
