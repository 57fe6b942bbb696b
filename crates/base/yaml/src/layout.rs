//! Detects a text's indentation and line endings, so that added lines can match them.

use crate::{Node, Style, Value, scan};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// How far a map's keys are indented beyond their parent's.
    pub indent: usize,
    /// How far a list's dashes are indented beyond their key.
    pub list_indent: usize,
    pub crlf: bool,
    pub json: bool,
    /// Whether JSON is indented with tabs.
    pub(crate) tabs: bool,
}

impl Layout {
    /// The layout that `kubectl` prints.
    pub const COMPACT: Self = Self { indent: 2, list_indent: 0, crlf: false, json: false, tabs: false };
    pub const WIDE: Self = Self { list_indent: 2, ..Self::COMPACT };
    pub const JSON: Self = Self { json: true, ..Self::COMPACT };

    pub fn line_break(self) -> &'static str {
        if self.crlf { "\r\n" } else { "\n" }
    }

    /// Detects the layout from the first map and the first list below `root`, which was parsed from
    /// `text`.
    pub fn of(text: &str, root: &Node) -> Self {
        let start = root.span.start as usize;
        // Only the first 4 KiB are searched for a line break, or each item of a long one-line list
        // would scan the rest of it.
        let head = &text[start..text.floor_char_boundary(start + 4096)];
        let mut layout = Self { crlf: head[scan::line_end(head, 0)..].starts_with("\r\n"), ..Self::COMPACT };
        let first_key = root.as_map().and_then(|map| map.keys().next()).map(|key| key.span.start as usize);
        if let Some(key) = first_key.filter(|&key| root.style == Style::Flow && text[key..].starts_with('"'))
        {
            let line = scan::line_start(text, key);
            layout.json = true;
            layout.tabs = text[line..].starts_with('\t');
            layout.indent = if line > start { key - line } else { 0 };
        } else {
            layout.indent = first_step(text, root, false).unwrap_or(2).max(1);
            layout.list_indent = first_step(text, root, true).unwrap_or(0);
        }
        layout
    }
}

/// Returns how far the first block list, or the first block map, is indented from its key.
fn first_step(text: &str, node: &Node, list: bool) -> Option<usize> {
    match node.value() {
        _ if node.style == Style::Flow || node.is_alias() => None,
        Value::Seq(seq) => seq.iter().find_map(|element| first_step(text, element, list)),
        Value::Map(map) => map.iter().filter(|(key, _)| !key.merged).find_map(|(_, value)| {
            let column = |node: &Node| scan::column(text, node.span.start as usize);
            let is_block = value.has_children() && value.style == Style::Plain && !value.is_alias();
            if is_block && value.as_seq().is_some() == list {
                column(value).checked_sub(column(node))
            } else {
                first_step(text, value, list)
            }
        }),
        _ => None,
    }
}
