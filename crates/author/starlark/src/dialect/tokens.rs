//! A minimal tokenizer for the rewriter. The `starlark` crate's lexer cannot be used, because it
//! rejects the constructs that need rewriting. Syntax errors pass through for the parser to report.

const KEYWORDS: [&str; 16] = [
    "and", "break", "continue", "def", "elif", "else", "for", "if", "in", "lambda", "load", "not", "or",
    "pass", "return", "while",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Spaces, a comment, or a line break that does not end a statement.
    Blank,
    Newline,
    Keyword,
    /// A name or a number.
    Word,
    String,
    Open,
    Close,
    Sign,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    pub(super) start: usize,
    /// How many brackets are open around the token.
    pub(super) depth: usize,
}

pub(super) fn tokenize(source: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let (mut start, mut depth) = (0, 0usize);
    while let Some(first) = source[start..].chars().next() {
        let rest = &source[start..];
        let run = |belongs: fn(char) -> bool| rest.find(|c| !belongs(c)).unwrap_or(rest.len());
        let (kind, length) = match first {
            ' ' | '\t' => (Kind::Blank, run(|c| c == ' ' || c == '\t')),
            '#' => (Kind::Blank, run(|c| c != '\n')),
            '\\' if rest.starts_with("\\\n") => (Kind::Blank, 2),
            '\n' => (if depth == 0 { Kind::Newline } else { Kind::Blank }, 1),
            '(' | '[' | '{' => (Kind::Open, 1),
            ')' | ']' | '}' => (Kind::Close, 1),
            '<' if rest.starts_with("<<=") => (Kind::Sign, 3),
            _ => match (run(|c| c.is_alphanumeric() || c == '_'), string_length(rest)) {
                (_, Some(length)) => (Kind::String, length),
                (0, _) => (Kind::Sign, first.len_utf8()),
                (length, _) if KEYWORDS.contains(&&rest[..length]) => (Kind::Keyword, length),
                (length, _) => (Kind::Word, length),
            },
        };
        depth = depth.saturating_sub(usize::from(kind == Kind::Close));
        tokens.push(Token { kind, text: &rest[..length], start, depth });
        depth += usize::from(kind == Kind::Open);
        start += length;
    }
    tokens
}

/// Returns the length of the string literal at the start of `text`. An unterminated one runs to the
/// end.
fn string_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let prefix = bytes.iter().take(2).take_while(|byte| matches!(byte, b'r' | b'b')).count();
    let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| text[prefix..].starts_with(quote))?;
    let mut at = prefix + quote.len();
    while at < bytes.len() {
        if bytes[at..].starts_with(quote.as_bytes()) {
            return Some(at + quote.len());
        }
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    Some(text.len())
}
