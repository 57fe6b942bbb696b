//! Splices a changed tree into the text of the old one.
//!
//! The editor walks both trees and copies the text up to each difference. The new tree comes from
//! [`Node::updated_to`], so a list element that has the span of an old element corresponds to it.

mod block;
mod children;
mod flow;

use std::collections::HashMap;

use self::children::Children;
use crate::emit::{Emitter, Keep};
use crate::{Layout, Node, Span, Style, scan};

/// How far an edit goes to avoid block scalars. A block scalar can absorb the blank lines, indented
/// comments or final line break after it. If an edit does not parse back correctly, it is retried
/// at the next level.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum BlockScalarFallback {
    None,
    /// Rewrites a block scalar that ends the text without a line break.
    Unterminated,
    QuoteNew,
    /// Also quotes the existing block scalars that keep trailing blank lines (`|+`).
    QuoteKept,
    QuoteAll,
}

impl BlockScalarFallback {
    pub(crate) const IN_ORDER: [Self; 5] =
        [Self::None, Self::Unterminated, Self::QuoteNew, Self::QuoteKept, Self::QuoteAll];
}

/// Returns the text from `start` onwards, which holds `old`, edited to have the values of `new`.
pub(crate) fn splice(
    text: &str,
    start: usize,
    old: &Node,
    new: &Node,
    fallback: BlockScalarFallback,
) -> String {
    let mut emitter = Emitter::new(Layout::of(text, old), Keep::Style);
    emitter.block_scalars = fallback < BlockScalarFallback::QuoteNew;
    emitter.out.reserve(text.len() - start + 256);
    let mut editor = Editor {
        text,
        start,
        cursor: start,
        emitter,
        fallback,
        visits_all: fallback > BlockScalarFallback::None || text[start..].contains('&'),
        anchors: HashMap::new(),
    };
    editor.node(old, new, Slot { parent: Parent::Document, opening: old.span.start as usize, indent: 0 });
    editor.copy_to(text.len());
    editor.emitter.out
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Parent {
    Document,
    BlockMap,
    BlockList,
    Flow,
}

/// The context in which a node appears.
#[derive(Clone, Copy)]
struct Slot {
    parent: Parent,
    /// The end of the colon or dash before the node.
    opening: usize,
    /// The column of the node's key or dash.
    indent: usize,
}

struct Editor<'a> {
    text: &'a str,
    start: usize,
    /// The offset up to which the text has been copied or skipped.
    cursor: usize,
    emitter: Emitter,
    fallback: BlockScalarFallback,
    /// Whether unchanged nodes must be visited too, because of their anchors, aliases or block
    /// scalars.
    visits_all: bool,
    /// The new values of the anchors that were written so far.
    anchors: HashMap<Span, Node>,
}

impl Editor<'_> {
    fn copy_to(&mut self, end: usize) {
        if end > self.cursor {
            self.emitter.out.push_str(&self.text[self.cursor..end]);
            self.cursor = end;
        }
    }

    fn node(&mut self, old: &Node, new: &Node, slot: Slot) {
        if !self.visits_all && new.is_clone_of(old) {
            return;
        }
        let extra = old.extra.as_deref();
        let keeps_anchor = match extra.and_then(|extra| extra.alias) {
            Some(anchor) if self.anchors.get(&anchor) == Some(new) => self.keep(old, new, slot),
            None if old == new && !old.has_children() && !self.must_rewrite(old) => self.keep(old, new, slot),
            None if let Some(children) = Children::of(self, old, new, slot) => {
                if old.style == Style::Flow {
                    self.flow(old, &children);
                    self.keep(old, new, slot)
                } else {
                    if slot.parent == Parent::BlockMap {
                        self.keep(old, new, slot);
                    }
                    self.block(old, &children, slot);
                    true
                }
            }
            _ => self.replace(old, new, slot),
        };
        if let Some(anchor) = extra.and_then(|extra| extra.anchor).filter(|_| keeps_anchor) {
            self.anchors.insert(anchor, new.clone());
        }
    }

    fn must_rewrite(&self, old: &Node) -> bool {
        let header = || self.text[old.span.range()].bytes().take_while(u8::is_ascii_graphic);
        old.is_block_scalar()
            && (self.fallback == BlockScalarFallback::QuoteAll
                || self.fallback == BlockScalarFallback::QuoteKept && header().any(|byte| byte == b'+')
                || self.fallback >= BlockScalarFallback::Unterminated
                    && old.span.end as usize == self.text.len())
    }

    /// Keeps the node's text, and updates its line comment. Returns `true`, because its anchor is
    /// kept too.
    fn keep(&mut self, old: &Node, new: &Node, slot: Slot) -> bool {
        if let Some(comment) = new.comment()
            && old.comment() != Some(comment)
            && slot.parent != Parent::Flow
            && !self.emitter.layout.json
        {
            let place = old.comment_place(self.text, scan::skip_properties(self.text, slot.opening));
            if old.comment().is_some() {
                self.copy_to(scan::skip_spaces(self.text, place));
            } else {
                self.copy_to(place);
                self.emitter.out.push(' ');
            }
            self.emitter.out.push_str(comment);
            self.cursor = scan::line_end(self.text, place);
        }
        true
    }

    /// Writes `new` in place of `old`, and returns whether the anchor was kept.
    fn replace(&mut self, old: &Node, new: &Node, slot: Slot) -> bool {
        let span = old.span.range();
        if slot.parent == Parent::Document {
            self.copy_to(span.start);
            self.emitter.inline(new, false, Some(0));
            self.cursor = span.end;
            return false;
        }
        let was_inline =
            old.is_alias() || old.style == Style::Flow || old.is_scalar() && !old.is_block_scalar();
        if slot.parent == Parent::Flow || was_inline && self.emitter.fits_one_line(new) {
            let properties =
                scan::skip_blank(self.text, slot.opening)..scan::skip_properties(self.text, slot.opening);
            // The old tag is dropped, because it would force the old type on the new value.
            let has_tag =
                self.text.get(properties.clone()).is_some_and(|properties| properties.contains('!'));
            self.copy_to(if has_tag { properties.start } else { span.start });
            if span.is_empty() && !has_tag {
                self.emitter.out.push(' ');
            }
            self.emitter.inline(new, slot.parent == Parent::Flow, Some(slot.indent));
            self.cursor = span.end;
            return self.keep(old, new, slot) && !has_tag;
        }
        let first_line = self.text[span.clone()].lines().skip(1).find(|line| !line.trim().is_empty());
        let text_step = first_line
            .filter(|_| old.is_block_scalar())
            .and_then(|line| scan::skip_spaces(line, 0).checked_sub(slot.indent));
        let text_step = text_step.unwrap_or(self.emitter.layout.indent);
        self.copy_to(slot.opening);
        self.emitter.after_indicator(new, slot.parent == Parent::BlockList, slot.indent, text_step);
        self.cursor = scan::line_end(self.text, span.end);
        false
    }
}

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;
