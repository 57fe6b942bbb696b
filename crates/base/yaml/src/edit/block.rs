//! Edits block maps and block lists.
//!
//! A child's text runs from the end of the previous child's last line to the end of its own, so the
//! comments above it are moved or removed with it.

use super::children::{Children, NewChild, OldChild};
use super::{Editor, Parent, Slot};
use crate::{Node, scan};

impl Editor<'_> {
    pub(super) fn block(&mut self, old: &Node, children: &Children<'_>, slot: Slot) {
        let Children { old_children, new_children } = children;
        let (text, first) = (self.text, old_children[0].head);
        let parent = if old.as_map().is_some() { Parent::BlockMap } else { Parent::BlockList };
        let indent = scan::column(text, first);
        let after_opening = scan::line_end(text, scan::skip_properties(text, slot.opening));
        // After a dash or at the start of a document, the first child has no line break before it.
        let starts_inline = after_opening > first;
        let child_start = |index: usize| match index.checked_sub(1) {
            Some(previous) => scan::line_end(text, old_children[previous].end),
            None => after_opening.min(first),
        };
        let mut stays = vec![false; old_children.len()];
        new_children.iter().filter_map(|child| child.previous).for_each(|previous| stays[previous] = true);

        self.copy_to(child_start(0));
        let mut inline = starts_inline;
        for child in new_children {
            let Some(previous) = child.previous else {
                if !std::mem::take(&mut inline) {
                    self.emitter.line(indent);
                }
                self.emitter.child(child.key, child.node, indent);
                continue;
            };
            let removed = stays[..previous].iter().rev().take_while(|stays| !**stays).count();
            for index in (previous - removed..previous).filter(|_| !inline) {
                self.keep_detached_comments(child_start(index), old_children[index].head, indent);
            }
            self.cursor = child_start(previous);
            if std::mem::take(&mut inline) {
                self.cursor = text.len() - text[self.cursor..].trim_start().len();
            } else if previous == 0 && starts_inline {
                self.emitter.line(indent);
            }
            self.block_child(
                &old_children[previous],
                child,
                Slot { parent, opening: old_children[previous].opening, indent },
            );
        }
        let removed = stays.iter().rev().take_while(|stays| !**stays).count();
        for (index, child) in old_children.iter().enumerate().skip(old_children.len() - removed) {
            self.keep_detached_comments(child_start(index), child.head, indent);
        }
        self.cursor = child_start(old_children.len());
    }

    fn block_child(&mut self, old: &OldChild<'_>, new: &NewChild<'_>, slot: Slot) {
        self.copy_to(old.head);
        // Write a comment only if the document does not have it yet, so that a moved comment is not
        // duplicated.
        let is_new = |above: &str| above.lines().all(|comment| !self.text[self.start..].contains(comment));
        if old.node.above().is_none() && new.node.above().is_some_and(is_new) {
            self.emitter.above(new.node, slot.indent);
        }
        if !new.is_merge {
            self.node(old.node, new.node, slot);
        }
        self.copy_to(scan::line_end(self.text, old.end));
    }

    /// Writes the comments that precede a removed child, except for those directly above it.
    fn keep_detached_comments(&mut self, start: usize, head: usize, indent: usize) {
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
