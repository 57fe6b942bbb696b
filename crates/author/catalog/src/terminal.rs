//! Formats JSON and tables for a terminal.

use funi_model::steers_terminal;

/// Formats JSON with terminal control characters written as `\u` escapes, which leaves the values
/// unchanged.
pub fn printable_json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let mut out = String::new();
    for character in serde_json::to_string_pretty(value)?.chars().chain(['\n']) {
        if steers_terminal(character) {
            out.extend([format!("\\u{:04x}", u32::from(character))]);
        } else {
            out.push(character);
        }
    }
    Ok(out)
}

/// Formats rows as aligned columns, separated by `gap`.
pub fn table<const N: usize>(rows: &[[String; N]], gap: &str) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60);
    let widths: [usize; N] = std::array::from_fn(|column| if column + 1 == N { 0 } else { width(column) });
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join(gap).trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
