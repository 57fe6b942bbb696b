//! Publishers' text on a terminal, which it must not steer.

fn is_harmful(character: char) -> bool {
    character.is_control() && !matches!(character, '\n' | '\t')
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> String {
    text.replace("\r\n", "\n").replace(is_harmful, "\u{fffd}")
}

/// Escapes what [`printable`] would replace, so that the values stay the same.
pub fn printable_json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let mut out = String::new();
    for character in serde_json::to_string_pretty(value)?.chars().chain(['\n']) {
        if is_harmful(character) {
            out.extend([format!("\\u{:04x}", u32::from(character))]);
        } else {
            out.push(character);
        }
    }
    Ok(out)
}

/// Rows with their columns aligned, and `gap` between them.
pub fn table<const N: usize>(rows: &[[String; N]], gap: &str) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60);
    let widths: [usize; N] = std::array::from_fn(|column| if column + 1 == N { 0 } else { width(column) });
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join(gap).trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
