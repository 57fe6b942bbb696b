//! The commands that talk to a gateway: ours, or OpenFaaS's.

mod connection;
mod dead_letters;
mod deploy;
mod functions;
mod invoke;
mod logins;
mod logs;
mod output;
mod secret;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Deploy a package's functions, or one image, to a gateway
    Deploy(Box<deploy::Args>),
    /// List a gateway's functions
    #[command(visible_alias = "ls")]
    List(functions::ListArgs),
    /// Show a function's settings and state
    Describe(functions::DescribeArgs),
    /// Call a function, with standard input as the body
    Invoke(invoke::Args),
    /// Show what a function has printed
    Logs(logs::Args),
    /// Remove functions from a gateway
    #[command(visible_alias = "rm")]
    Remove(functions::RemoveArgs),
    /// Create, change, list and remove a gateway's secrets
    Secret(secret::Args),
    /// List, replay and discard the async calls that were given up
    DeadLetters(dead_letters::Args),
    /// Check a gateway's password, and save it where faas-cli does
    Login(logins::Args),
}

pub(crate) fn run(command: Command) -> anyhow::Result<()> {
    let outcome = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        match command {
            Command::Deploy(args) => deploy::run(*args).await,
            Command::List(args) => functions::list(args).await,
            Command::Describe(args) => functions::describe(args).await,
            Command::Invoke(args) => invoke::run(args).await,
            Command::Logs(args) => logs::run(args).await,
            Command::Remove(args) => functions::remove(args).await,
            Command::Secret(args) => secret::run(args).await,
            Command::DeadLetters(args) => dead_letters::run(args).await,
            Command::Login(args) => logins::run(args).await,
        }
    });
    let reader_left = |error: &anyhow::Error| {
        error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
    };
    outcome.or_else(|error| if reader_left(&error) { Ok(()) } else { Err(error) })
}

/// Reads `NAME=VALUE` on the command line.
pub(crate) fn pair(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or_else(|| "expected NAME=VALUE".to_owned())
}
