//! Writes trees afresh, as block YAML.

use crate::{Node, Style, Value, quote};

/// Readers look no further than 1,024 characters for the colon of a key without `?`.
const LONG_KEY: usize = 160;

/// One document, laid out as `kubectl` would. The tree's comments and quotes are left out.
pub fn emit(node: &Node) -> String {
    emit_all([node])
}

/// Documents with `---` between them.
pub fn emit_all<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> String {
    let mut out = String::new();
    for (index, node) in nodes.into_iter().enumerate() {
        if index > 0 {
            out.push_str("---\n");
        }
        Emitter { out: &mut out }.value(node, 0);
        out.push('\n');
    }
    out
}

struct Emitter<'a> {
    out: &'a mut String,
}

impl Emitter<'_> {
    fn line(&mut self, indent: usize) {
        self.out.push('\n');
        self.out.extend(std::iter::repeat_n(' ', indent));
    }

    /// Writes `node`, whose further lines stand at `indent`.
    fn value(&mut self, node: &Node, indent: usize) {
        match node.value() {
            Value::Map(map) if map.is_empty() => self.out.push_str("{}"),
            Value::Seq(seq) if seq.is_empty() => self.out.push_str("[]"),
            Value::Map(map) => {
                for (index, (key, value)) in map.iter().enumerate() {
                    if index > 0 {
                        self.line(indent);
                    }
                    self.entry(key, value, indent);
                }
            }
            Value::Seq(seq) => {
                for (index, element) in seq.iter().enumerate() {
                    if index > 0 {
                        self.line(indent);
                    }
                    self.out.push_str("- ");
                    self.value(element, indent + 2);
                }
            }
            Value::String(text) if indent > 0 && text.contains('\n') && quote::can_be_literal(text) => {
                self.literal(text, indent);
            }
            Value::String(text) => quote::write_inline(self.out, text, Style::Plain, false),
            Value::Null => self.out.push_str("null"),
            _ => self.out.push_str(&node.text().unwrap_or_default()),
        }
    }

    fn entry(&mut self, key: &str, value: &Node, indent: usize) {
        if key.len() > LONG_KEY {
            self.out.push_str("? ");
        }
        quote::write_inline(self.out, key, Style::Plain, false);
        if key.len() > LONG_KEY {
            self.line(indent);
        }
        self.out.push(':');
        let indent = if value.elements().is_empty() { indent + 2 } else { indent };
        match value.value() {
            Value::Map(map) if !map.is_empty() => self.line(indent),
            Value::Seq(seq) if !seq.is_empty() => self.line(indent),
            _ => self.out.push(' '),
        }
        self.value(value, indent);
    }

    fn literal(&mut self, text: &str, indent: usize) {
        let body = text.strip_suffix('\n');
        self.out.push('|');
        if text.trim_start_matches('\n').starts_with(' ') {
            self.out.push('2');
        }
        match body {
            None => self.out.push('-'),
            Some(body) if body.ends_with('\n') => self.out.push('+'),
            Some(_) => {}
        }
        for line in body.unwrap_or(text).split('\n') {
            self.line(if line.is_empty() { 0 } else { indent });
            self.out.push_str(line);
        }
    }
}
