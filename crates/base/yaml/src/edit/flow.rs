//! Edits flow maps and flow lists, which includes all of JSON.

use super::children::{Children, OldChild};
use super::{Editor, Parent, Slot};
use crate::{Node, scan};

/// The text between two children, or between one and a bracket, without the comma.
#[derive(Clone, Copy)]
struct Gap<'a> {
    /// The comment at the end of the previous child's line.
    trailer: &'a str,
    /// White space and comment lines before the next child.
    lead: &'a str,
}

impl<'a> Gap<'a> {
    fn new(text: &'a str, start: usize, end: usize) -> Self {
        let start = scan::after(text, start, b',').unwrap_or(start);
        let line_end =
            if scan::comment_after(text, start).is_some() { scan::line_end(text, start) } else { start };
        Self { trailer: &text[start..line_end], lead: &text[line_end..end] }
    }

    /// Returns the white space of `lead`, without its comment lines.
    fn spacing(self) -> &'a str {
        let line = self.lead.rfind('\n').map(|end| end - usize::from(self.lead[..end].ends_with('\r')));
        &self.lead[line.unwrap_or(0)..]
    }
}

impl Editor<'_> {
    pub(super) fn flow(&mut self, old: &Node, children: &Children<'_>) {
        let Children { old_children, new_children } = children;
        let text = self.text;
        let is_indented = self.emitter.layout.json && self.emitter.layout.indent > 0;
        let slot = |child: &OldChild<'_>| {
            let line = if is_indented { scan::line_start(text, child.head) } else { child.head };
            Slot {
                parent: Parent::Flow,
                opening: child.opening,
                indent: scan::skip_spaces(text, line) - line,
            }
        };
        if children.are_in_place() {
            for (old, new) in old_children.iter().zip(new_children).filter(|(_, new)| !new.is_merge) {
                self.node(old.node, new.node, slot(old));
            }
            return;
        }
        let (open, close) = (old.span.start as usize + 1, old.span.end as usize - 1);
        let starts = std::iter::once(open).chain(old_children.iter().map(|child| child.end));
        let ends = old_children.iter().map(|child| child.head).chain([close]);
        let gaps: Vec<_> = starts.zip(ends).map(|(start, end)| Gap::new(text, start, end)).collect();
        let spacing = match gaps[usize::from(old_children.len() > 1)].spacing() {
            spacing if old_children.len() > 1 || spacing.contains('\n') => spacing,
            _ => " ",
        };
        let indent = spacing.rsplit_once('\n').map(|(_, indent)| indent.len());
        let ends_with_comma = scan::after(text, old_children[old_children.len() - 1].end, b',').is_some();

        self.copy_to(open);
        let mut trailer = gaps[0].trailer;
        for (index, child) in new_children.iter().enumerate() {
            let lead = match child.previous.map(|previous| gaps[previous].lead) {
                Some(lead) if lead.contains('#') || index > 0 && child.previous > Some(0) => lead,
                _ if index == 0 => gaps[0].spacing(),
                _ => spacing,
            };
            self.between(Gap { trailer, lead }, old);
            trailer = child.previous.map_or("", |previous| gaps[previous + 1].trailer);
            if let Some(previous) = child.previous.map(|previous| &old_children[previous]) {
                self.cursor = previous.head;
                if !child.is_merge {
                    self.node(previous.node, child.node, slot(previous));
                }
                self.copy_to(previous.end);
            } else {
                self.emitter.flow_child(child.key, child.node, indent);
            }
            if index + 1 < new_children.len() || ends_with_comma {
                self.emitter.out.push(',');
            }
        }
        self.between(Gap { trailer, lead: gaps[old_children.len()].lead }, old);
        self.cursor = close;
    }

    fn between(&mut self, gap: Gap<'_>, collection: &Node) {
        self.emitter.out.push_str(gap.trailer);
        if !gap.trailer.is_empty() && !gap.lead.contains('\n') {
            self.emitter.line(scan::column(self.text, collection.span.start as usize) + 1);
        }
        self.emitter.out.push_str(gap.lead);
    }
}
