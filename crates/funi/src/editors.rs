//! `funi completions` and `funi schema`, which support shells and editors.

use crate::stdout;

#[derive(Debug, clap::Args)]
pub(crate) struct SchemaArgs {
    /// The kind of file
    #[arg(default_value = "manifest")]
    file: File,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum File {
    Manifest,
    Stack,
    Publisher,
    Definition,
}

pub(crate) fn schema(args: &SchemaArgs) -> anyhow::Result<()> {
    let schema = match args.file {
        File::Manifest => funi_model::manifest_schema(),
        File::Stack => funi_model::stack_schema(),
        File::Publisher => funi_catalog::registry::publisher_schema(),
        File::Definition => funi_catalog::registry::definition_schema(),
    };
    stdout::print(format!("{schema:#}\n"))
}

pub(crate) fn completions(shell: clap_complete::Shell, mut command: clap::Command) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "funi", &mut script);
    stdout::print(script)
}
