//! The `funi` command line.

mod package;
mod resolve;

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
    /// Print a package with its templates and parameters filled in, or all its faults
    Resolve(resolve::Args),
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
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
