//! Edits maps and lists in brackets, and so JSON.

use super::children::{Children, Written};
use super::{Editor, Parent, Slot};
use crate::{Node, scan};

/// The text between two children, or between one and a bracket, without the comma.
#[derive(Clone, Copy)]
struct Gap<'a> {
    /// The comment that ends the line of the child before.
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

    /// The lead without its comments.
    fn spacing(self) -> &'a str {
        let line = self.lead.rfind('\n').map(|end| end - usize::from(self.lead[..end].ends_with('\r')));
        &self.lead[line.unwrap_or(0)..]
    }
}

impl Editor<'_> {
    pub(super) fn flow(&mut self, old: &Node, children: &Children<'_>) {
        let Children { written, wanted } = children;
        let text = self.text;
        let is_indented = self.emitter.layout.json && self.emitter.layout.indent > 0;
        let slot = |child: &Written<'_>| {
            let line = if is_indented { scan::line_start(text, child.head) } else { child.head };
            Slot {
                parent: Parent::Flow,
                opening: child.opening,
                indent: scan::skip_spaces(text, line) - line,
            }
        };
        if children.stay() {
            for (written, wanted) in written.iter().zip(wanted).filter(|(_, wanted)| !wanted.is_merge) {
                self.node(written.node, wanted.node, slot(written));
            }
            return;
        }
        let (open, close) = (old.span.start as usize + 1, old.span.end as usize - 1);
        let starts = std::iter::once(open).chain(written.iter().map(|child| child.end));
        let ends = written.iter().map(|child| child.head).chain([close]);
        let gaps: Vec<_> = starts.zip(ends).map(|(start, end)| Gap::new(text, start, end)).collect();
        let spacing = match gaps[usize::from(written.len() > 1)].spacing() {
            spacing if written.len() > 1 || spacing.contains('\n') => spacing,
            _ => " ",
        };
        let indent = spacing.rsplit_once('\n').map(|(_, indent)| indent.len());
        let ends_with_comma = scan::after(text, written[written.len() - 1].end, b',').is_some();

        self.copy_to(open);
        let mut trailer = gaps[0].trailer;
        for (index, child) in wanted.iter().enumerate() {
            let lead = match child.former.map(|former| gaps[former].lead) {
                Some(lead) if lead.contains('#') || index > 0 && child.former > Some(0) => lead,
                _ if index == 0 => gaps[0].spacing(),
                _ => spacing,
            };
            self.between(Gap { trailer, lead }, old);
            trailer = child.former.map_or("", |former| gaps[former + 1].trailer);
            if let Some(former) = child.former.map(|former| &written[former]) {
                self.cursor = former.head;
                if !child.is_merge {
                    self.node(former.node, child.node, slot(former));
                }
                self.copy_to(former.end);
            } else {
                self.emitter.flow_child(child.key, child.node, indent);
            }
            if index + 1 < wanted.len() || ends_with_comma {
                self.emitter.out.push(',');
            }
        }
        self.between(Gap { trailer, lead: gaps[written.len()].lead }, old);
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
