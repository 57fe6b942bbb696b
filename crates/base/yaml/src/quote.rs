//! Quotes strings where necessary, so that they parse back unchanged.

use std::fmt::Write;

use crate::Style;
use crate::node::scalar;

pub(crate) fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn can_be_plain(text: &str, in_flow: bool) -> bool {
    let bytes = text.as_bytes();
    let starts_well = match bytes {
        [] | [b'-' | b'?' | b':'] | [b'-' | b'?' | b':', b' ', ..] => false,
        [first, ..] => !b" ,[]{}#&*!|>'\"%@`".contains(first),
    };
    starts_well
        && !text.starts_with("---")
        && !text.starts_with("...")
        && !text.ends_with([' ', ':'])
        && !bytes.windows(2).any(|pair| pair == b": " || pair == b" #")
        && !text.contains(|c| needs_escape(c) || in_flow && ",[]{}:?".contains(c))
        && scalar::resolve(text).is_none()
        && !scalar::is_typed_in_yaml_1_1(text)
}

/// Whether `text` can be written as a literal block scalar.
pub(crate) fn can_be_literal(text: &str) -> bool {
    !text.trim().is_empty()
        && !text.trim_start_matches('\n').starts_with('\t')
        && !text.contains(|c| needs_escape(c) && c != '\n' && c != '\t')
}

/// Appends `text` on one line, in the `preferred` style if that can represent it.
pub(crate) fn write_inline(out: &mut String, text: &str, preferred: Style, in_flow: bool) {
    if preferred == Style::SingleQuoted && !text.contains(needs_escape) {
        out.extend(["'", &text.replace('\'', "''"), "'"]);
    } else if preferred != Style::DoubleQuoted && can_be_plain(text, in_flow) {
        out.push_str(text);
    } else {
        write_double_quoted(out, text);
    }
}

/// Appends `text` as a double-quoted string that is valid in both JSON and YAML.
pub(crate) fn write_double_quoted(out: &mut String, text: &str) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ if needs_escape(c) => _ = write!(out, "\\u{:04x}", u32::from(c)),
            _ => out.push(c),
        }
    }
    out.push('"');
}
