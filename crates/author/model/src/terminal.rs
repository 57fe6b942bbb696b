//! Makes untrusted text safe to print on a terminal.

/// Whether a character can manipulate a terminal: a control character other than a line feed or
/// tab, or a mark that changes the text direction.
pub fn steers_terminal(character: char) -> bool {
    character.is_control() && !matches!(character, '\n' | '\t')
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for (index, character) in text.char_indices() {
        if !steers_terminal(character) {
            printable.push(character);
        } else if !text[index..].starts_with("\r\n") {
            printable.extend(character.escape_default());
        }
    }
    printable
}

#[test]
fn what_would_steer_is_escaped() {
    assert_eq!(printable("é\t\x1b[2J\r\n\r\u{202e}"), "é\t\\u{1b}[2J\n\\r\\u{202e}");
}
