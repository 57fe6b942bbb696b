//! Tables for people, and JSON for programs.

use std::io::{self, Write};

use funi_model::printable;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Debug, clap::Args)]
pub(super) struct OutputArgs {
    /// Text for people, or JSON for programs
    #[arg(short, long, value_name = "FORMAT", default_value = "text", global = true)]
    output: Format,
}

impl OutputArgs {
    pub(super) fn is_json(&self) -> bool {
        self.output == Format::Json
    }

    /// Prints `value` as JSON, or else `rows` with their columns aligned.
    pub(super) fn print<const N: usize>(
        &self,
        value: &impl Serialize,
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> anyhow::Result<()> {
        let text = if self.is_json() { serde_json::to_string_pretty(value)? + "\n" } else { table(rows) };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}

fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> =
        rows.into_iter().map(|row| row.map(|cell| printable(&cell).replace('\n', "\\n"))).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default()
    });
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
