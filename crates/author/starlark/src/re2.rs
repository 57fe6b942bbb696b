//! Regular expressions in Go's RE2 syntax.

use regex::Regex;

/// Compiles a pattern in Go's syntax: `\d`, `\w`, `\s` and `\b` match only ASCII, `\Q…\E` quotes
/// text, and a brace that does not start a repetition is literal.
pub fn compile_re2(pattern: &str) -> Result<Regex, regex::Error> {
    let mut out = String::with_capacity(pattern.len());
    let mut in_class = false;
    let mut rest = pattern.chars();
    while let Some(c) = rest.next() {
        let after = rest.as_str();
        match c {
            '\\' => match rest.next() {
                Some('d') => out.push_str("[0-9]"),
                Some('D') => out.push_str("[^0-9]"),
                Some('w') => out.push_str("[0-9A-Za-z_]"),
                Some('W') => out.push_str("[^0-9A-Za-z_]"),
                Some('s') => out.push_str(r"[\t\n\f\r ]"),
                Some('S') => out.push_str(r"[^\t\n\f\r ]"),
                Some(c @ ('b' | 'B')) => out.extend([r"(?-u:\", &c.to_string(), ")"]),
                Some(c @ ('<' | '>')) => out.push(c),
                Some('Q') => {
                    let (quoted, tail) = after[1..].split_once(r"\E").unwrap_or((&after[1..], ""));
                    out.push_str(&regex::escape(quoted));
                    rest = tail.chars();
                }
                Some('p' | 'P' | 'x') if after[1..].starts_with('{') => {
                    let (name, tail) = after.split_at(after.find('}').unwrap_or(after.len()));
                    out.extend(["\\", name]);
                    rest = tail.chars();
                }
                escaped => out.extend(std::iter::once('\\').chain(escaped)),
            },
            '[' if in_class && after.starts_with(':') && after.contains(":]") => {
                let (name, tail) = after.split_at(after.find(":]").map_or(0, |end| end + 2));
                out.extend(["[", name]);
                rest = tail.chars();
            }
            '[' | '&' | '~' if in_class => out.extend(['\\', c]),
            '[' => {
                in_class = true;
                // A `]` at the start of a character class is a literal.
                let opening =
                    ["^]", "]"].into_iter().find(|opening| after.starts_with(opening)).unwrap_or("");
                out.extend(["[", opening]);
                rest = after[opening.len()..].chars();
            }
            '{' if !is_repetition(after) => out.push_str(r"\{"),
            _ => {
                in_class &= c != ']';
                out.push(c);
            }
        }
    }
    Regex::new(&out)
}

fn is_repetition(after_brace: &str) -> bool {
    after_brace.starts_with(|c: char| c.is_ascii_digit())
        && after_brace.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',').starts_with('}')
}
