//! Finds the boundaries between the documents of a text.

use std::ops::Range;

use crate::scan;

/// Splits a text before each `---` line and after each `...` line. No YAML value can contain such a
/// line.
pub(crate) fn split(text: &str) -> Vec<Range<usize>> {
    let mut start = scan::bom_length(text);
    let mut parts = Vec::new();
    let mut has_marker = false;
    let line_starts = memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).map(|end| end + 1);
    for line in std::iter::once(start).chain(line_starts) {
        let cut = match &text.as_bytes()[line..] {
            [_, _, _, next, ..] if !next.is_ascii_whitespace() => continue,
            [b'.', b'.', b'.', ..] => {
                has_marker = false;
                scan::next_line(text, line)
            }
            [b'-', b'-', b'-', ..] => {
                let follows_directive = !has_marker && text[scan::skip_blank(text, start)..].starts_with('%');
                has_marker = true;
                if follows_directive { start } else { line }
            }
            _ => continue,
        };
        if cut > start {
            parts.push(std::mem::replace(&mut start, cut)..cut);
        }
    }
    parts.extend((start < text.len()).then_some(start..text.len()));
    parts
}
