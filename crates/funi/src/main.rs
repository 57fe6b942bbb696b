//! The `funi` command line.

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Functions over HTTP, on events and over Kubernetes configuration.
#[derive(Parser)]
#[command(name = "funi", version)]
struct Cli {}

fn main() {
    Cli::parse();
}
