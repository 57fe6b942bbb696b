//! A fast path for typical manifests: no anchors, tags, tabs or escapes, and no multi-line values
//! except literal blocks. It produces the general parser's events in a tenth of the time. On
//! anything else, including errors, it gives up and the general parser is used.

use std::borrow::Cow;

use granit_parser::{Event, ScalarStyle, StructureStyle};

use super::Located;
use crate::{quote, scan};

const MAX_DEPTH: usize = 64;
const MAX_KEY_BYTES: usize = 512;

/// Returns the events of the single document that starts at `start`, or `None` if the fast path
/// cannot parse it.
pub(super) fn events(text: &str, start: usize) -> Option<Vec<Located<'_>>> {
    let part = &text[start..];
    // A fold has no early exit, so the compiler can vectorise it.
    let is_usual = part.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~' | b'\n'));
    if !is_usual && part.replace("\r\n", "\n").contains(|c| c != '\n' && quote::needs_escape(c)) {
        return None;
    }
    let mut scanner =
        Scanner { text, at: start, line: start, events: Vec::with_capacity(part.len().min(4096) / 4) };
    scanner.next_token();
    let has_marker = scanner.column() == Some(0) && text[scanner.at..].starts_with("---");
    scanner.take(Event::document_start(has_marker, None), if has_marker { 3 } else { 0 });
    if has_marker {
        scanner.end_line()?;
    }
    scanner.block(0)?;
    scanner.take(Event::stream_end(), 0);
    scanner.column().is_none().then_some(scanner.events)
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
    /// The offset at which the current line starts.
    line: usize,
    events: Vec<Located<'a>>,
}

impl<'a> Scanner<'a> {
    /// Returns the byte at `at`, or a line feed past the end of the text.
    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(b'\n')
    }

    fn is_blank(&self, at: usize) -> bool {
        matches!(self.byte(at), b' ' | b'\r' | b'\n')
    }

    fn is_at(&self, indicator: u8) -> bool {
        self.byte(self.at) == indicator && self.is_blank(self.at + 1)
    }

    /// Returns the current column. At the end of the text it is `None`, which compares less than
    /// any column.
    fn column(&self) -> Option<usize> {
        (self.at < self.text.len()).then(|| self.at - self.line)
    }

    fn take(&mut self, event: Event<'a>, length: usize) {
        self.events.push((event, self.at..self.at + length));
        self.at += length;
    }

    fn take_scalar(&mut self, value: impl Into<Cow<'a, str>>, style: ScalarStyle, length: usize) {
        self.take(Event::new_scalar(value.into(), style, 0, None), length);
    }

    fn skip_spaces(&mut self) {
        self.at = scan::skip_spaces(self.text, self.at);
    }

    fn next_token(&mut self) {
        while let Some(byte) = self.text.as_bytes().get(self.at) {
            match byte {
                b' ' | b'\r' => self.at += 1,
                b'\n' => (self.at, self.line) = (self.at + 1, self.at + 1),
                b'#' => self.at = scan::line_end(self.text, self.at),
                _ => return,
            }
        }
    }

    fn is_at_line_end(&mut self) -> bool {
        self.skip_spaces();
        match self.byte(self.at) {
            b'#' => self.is_blank(self.at - 1),
            byte => matches!(byte, b'\r' | b'\n'),
        }
    }

    fn end_line(&mut self) -> Option<()> {
        self.is_at_line_end().then(|| self.next_token())
    }

    /// Scans a block map or list, from its first key or dash to the first token after it.
    fn block(&mut self, depth: usize) -> Option<()> {
        let (indent, is_list) = (self.column().filter(|_| depth < MAX_DEPTH)?, self.is_at(b'-'));
        let start = if is_list { Event::sequence_start } else { Event::mapping_start };
        self.take(start(StructureStyle::Block, 0, None), 0);
        while self.column() == Some(indent) && self.is_at(b'-') == is_list {
            if !is_list {
                self.key(false)?;
            }
            self.at += 1;
            self.child(indent, is_list, depth + 1)?;
        }
        self.take(if is_list { Event::sequence_end() } else { Event::mapping_end() }, 0);
        (self.column() <= Some(indent)).then_some(())
    }

    /// Scans the value after a dash or colon.
    fn child(&mut self, indent: usize, in_list: bool, depth: usize) -> Option<()> {
        if self.end_line().is_some() {
            if self.column() > Some(indent) || !in_list && self.column() == Some(indent) && self.is_at(b'-') {
                return self.block(depth);
            }
            self.take_scalar("", ScalarStyle::plain(), 0);
            return Some(());
        }
        match self.byte(self.at) {
            b'|' => self.literal(indent),
            _ if in_list && (self.is_at(b'-') || self.is_at_key()) => self.block(depth),
            _ => self.inline(false, depth).and_then(|()| self.end_line()),
        }
    }

    fn is_at_key(&mut self) -> bool {
        let (at, events) = (self.at, self.events.len());
        let is_key = self.key(false).is_some();
        self.at = at;
        self.events.truncate(events);
        is_key
    }

    /// Scans a key, and stops at its colon.
    fn key(&mut self, in_flow: bool) -> Option<()> {
        let start = self.at;
        self.scalar(in_flow)?;
        (self.is_at(b':') && self.at - start < MAX_KEY_BYTES).then_some(())
    }

    fn scalar(&mut self, in_flow: bool) -> Option<()> {
        let rest = &self.text[self.at..];
        match rest.as_bytes() {
            [quote @ (b'"' | b'\''), tail @ ..] => {
                let length =
                    memchr::memchr3(*quote, b'\\', b'\n', tail).filter(|end| tail[*end] == *quote)?;
                let style =
                    if *quote == b'"' { ScalarStyle::double_quoted() } else { ScalarStyle::single_quoted() };
                self.take_scalar(&rest[1..=length], style, length + 2);
                return Some(());
            }
            [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => return None,
            [b'-', b'-' | b'0'..=b'9' | b'a'..=b'z', ..] => {}
            [first, ..]
                if first.is_ascii_alphanumeric() || b"/._$+~(<=^\\".contains(first) || !first.is_ascii() => {}
            _ => return None,
        }
        let ends = |(offset, byte): (usize, u8)| match byte {
            b'\r' | b'\n' => true,
            b':' => in_flow || self.is_blank(self.at + offset + 1),
            b'#' => self.is_blank(self.at + offset - 1),
            b',' | b'[' | b']' | b'{' | b'}' | b'?' => in_flow,
            _ => false,
        };
        let value = rest[..rest.bytes().enumerate().position(ends).unwrap_or(rest.len())].trim_ascii_end();
        self.take_scalar(value, ScalarStyle::plain(), value.len());
        (!in_flow || !value.ends_with('-')).then_some(())
    }

    /// Scans a scalar, or a flow collection that closes on the same line.
    fn inline(&mut self, in_flow: bool, depth: usize) -> Option<()> {
        let (start, end, closing) = match self.byte(self.at) {
            _ if depth > MAX_DEPTH => return None,
            b'[' => (Event::sequence_start(StructureStyle::Flow, 0, None), Event::sequence_end(), b']'),
            b'{' => (Event::mapping_start(StructureStyle::Flow, 0, None), Event::mapping_end(), b'}'),
            _ => return self.scalar(in_flow),
        };
        self.take(start, 1);
        self.skip_spaces();
        while self.byte(self.at) != closing {
            if closing == b'}' {
                self.key(true)?;
                self.at = scan::skip_spaces(self.text, self.at + 1);
            }
            self.inline(true, depth + 1)?;
            self.skip_spaces();
            match self.byte(self.at) {
                b',' => self.at = scan::skip_spaces(self.text, self.at + 1),
                byte => (byte == closing).then_some(())?,
            }
        }
        self.take(end, 1);
        Some(())
    }

    fn literal(&mut self, parent_indent: usize) -> Option<()> {
        let (header, strips) = (self.at, self.byte(self.at + 1) == b'-');
        self.at += 1 + usize::from(strips);
        self.is_at_line_end().then_some(())?;
        let mut line = scan::next_line(self.text, self.at);
        let indent = scan::skip_spaces(self.text, line) - line;
        (indent > parent_indent && !self.is_blank(line + indent)).then_some(())?;
        let (mut value, mut end) = (String::new(), line);
        while line < self.text.len() {
            let (content, next) =
                (&self.text[line..scan::line_end(self.text, line)], scan::next_line(self.text, line));
            let spaces = scan::skip_spaces(content, 0);
            if spaces < indent && spaces < content.len() {
                break;
            }
            (next > line + content.len()).then_some(())?;
            value.extend([content.get(indent..).unwrap_or_default(), "\n"]);
            (line, end) = (next, next);
        }
        value.truncate(value.trim_end_matches('\n').len() + usize::from(!strips));
        (self.at, self.line) = (header, end);
        self.take_scalar(value, ScalarStyle::literal(), end - header);
        self.next_token();
        Some(())
    }
}
