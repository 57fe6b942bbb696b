//! Scans the text between nodes, which the parser does not report.

/// Returns the offset of the next line break from `at`, or the end of the text.
pub(crate) fn line_end(text: &str, at: usize) -> usize {
    memchr::memchr2(b'\n', b'\r', &text.as_bytes()[at..]).map_or(text.len(), |found| at + found)
}

/// Returns the start of the next line, or the end of the text.
pub(crate) fn next_line(text: &str, at: usize) -> usize {
    let end = line_end(text, at);
    text.len().min(end + if text[end..].starts_with("\r\n") { 2 } else { 1 })
}

pub(crate) fn line_start(text: &str, at: usize) -> usize {
    memchr::memrchr2(b'\n', b'\r', &text.as_bytes()[..at]).map_or(bom_length(text).min(at), |end| end + 1)
}

pub(crate) fn bom_length(text: &str) -> usize {
    text.len() - text.trim_start_matches('\u{feff}').len()
}

/// Returns the zero-based column of `at`. It counts bytes, so the text before it on the line must
/// be ASCII.
pub(crate) fn column(text: &str, at: usize) -> usize {
    at - line_start(text, at)
}

/// Returns the offset after `indicator`, if that is the next token from `at`.
pub(crate) fn after(text: &str, at: usize, indicator: u8) -> Option<usize> {
    let next = skip_blank(text, at);
    (text.as_bytes().get(next) == Some(&indicator)).then_some(next + 1)
}

pub(crate) fn skip_spaces(text: &str, at: usize) -> usize {
    at + text.as_bytes()[at..].iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()
}

/// Returns the first offset from `at` that is not in white space or a comment.
pub(crate) fn skip_blank(text: &str, mut at: usize) -> usize {
    loop {
        match text.as_bytes().get(at) {
            Some(b' ' | b'\t' | b'\r' | b'\n') => at += 1,
            Some(b'#') => at = line_end(text, at),
            _ => return at,
        }
    }
}

/// Returns the end of the anchor and tag that follow `at`, or `at` if there are none.
pub(crate) fn skip_properties(text: &str, mut at: usize) -> usize {
    loop {
        let start = skip_blank(text, at);
        let rest = &text[start..];
        let length = match rest.as_bytes() {
            [b'!', b'<', ..] => rest.find('>').map(|end| end + 1),
            [b'!' | b'&', ..] => rest.find([' ', '\t', '\r', '\n', ',', ']', '}']),
            _ => return at,
        };
        at = start + length.unwrap_or(rest.len());
    }
}

/// Returns the comment that follows `at` on its line, if only spaces come between.
pub(crate) fn comment_after(text: &str, at: usize) -> Option<&str> {
    let start = skip_spaces(text, at);
    (text.as_bytes().get(start) == Some(&b'#')).then(|| text[start..line_end(text, start)].trim_end())
}
