//! Edits maps and lists that have a line for each child.
//!
//! A child's stretch of text runs from the end of its predecessor's last line to the end of its own,
//! so the comments above it move and go with it.

use super::children::{Children, Wanted, Written};
use super::{Editor, Parent, Slot};
use crate::{Node, scan};

impl Editor<'_> {
    pub(super) fn block(&mut self, old: &Node, children: &Children<'_>, slot: Slot) {
        let Children { written, wanted } = children;
        let (text, first) = (self.text, written[0].head);
        let parent = if old.as_map().is_some() { Parent::BlockMap } else { Parent::BlockList };
        let indent = scan::column(text, first);
        let after_opening = scan::line_end(text, scan::skip_properties(text, slot.opening));
        // After a dash, and at the top, the first child has no line break before it.
        let starts_inline = after_opening > first;
        let stretch_start = |index: usize| match index.checked_sub(1) {
            Some(previous) => scan::line_end(text, written[previous].end),
            None => after_opening.min(first),
        };
        let mut stays = vec![false; written.len()];
        wanted.iter().filter_map(|child| child.former).for_each(|former| stays[former] = true);

        self.copy_to(stretch_start(0));
        let mut inline = starts_inline;
        for child in wanted {
            let Some(former) = child.former else {
                if !std::mem::take(&mut inline) {
                    self.emitter.line(indent);
                }
                self.emitter.child(child.key, child.node, indent);
                continue;
            };
            let removed = stays[..former].iter().rev().take_while(|stays| !**stays).count();
            for index in (former - removed..former).filter(|_| !inline) {
                self.loose_comments(stretch_start(index), written[index].head, indent);
            }
            self.cursor = stretch_start(former);
            if std::mem::take(&mut inline) {
                self.cursor = text.len() - text[self.cursor..].trim_start().len();
            } else if former == 0 && starts_inline {
                self.emitter.line(indent);
            }
            self.block_child(
                &written[former],
                child,
                Slot { parent, opening: written[former].opening, indent },
            );
        }
        let removed = stays.iter().rev().take_while(|stays| !**stays).count();
        for (index, child) in written.iter().enumerate().skip(written.len() - removed) {
            self.loose_comments(stretch_start(index), child.head, indent);
        }
        self.cursor = stretch_start(written.len());
    }

    fn block_child(&mut self, written: &Written<'_>, wanted: &Wanted<'_>, slot: Slot) {
        self.copy_to(written.head);
        // A function that moves a comment must not double it.
        let is_new = |above: &str| above.lines().all(|comment| !self.text[self.start..].contains(comment));
        if written.node.above().is_none() && wanted.node.above().is_some_and(is_new) {
            self.emitter.above(wanted.node, slot.indent);
        }
        if !wanted.is_merge {
            self.node(written.node, wanted.node, slot);
        }
        self.copy_to(scan::line_end(self.text, written.end));
    }

    /// Keeps, of the comments before a removed child, those that do not stand right above it.
    fn loose_comments(&mut self, start: usize, head: usize, indent: usize) {
        let Some(mut gap) = self.text.get(start..scan::line_start(self.text, head)) else { return };
        while let Some((before, line)) = gap.trim_end_matches('\n').rsplit_once('\n')
            && gap.len() == before.len() + line.len() + 2
            && line.trim_start().starts_with('#')
            && scan::skip_spaces(line, 0) <= indent
        {
            gap = &gap[..=before.len()];
        }
        self.emitter.out.push_str(if gap.contains('#') { gap.trim_end() } else { "" });
    }
}
