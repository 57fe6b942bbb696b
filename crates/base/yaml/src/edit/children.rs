//! Where the children of a collection stand, and what becomes of each.

use std::collections::{HashMap, HashSet};

use super::{Editor, Parent, Slot};
use crate::emit::children;
use crate::{Entry, Key, Map, Node, Style, Value, scan};

/// An entry or element in the text.
pub(super) struct Written<'a> {
    pub(super) key: Option<&'a Key>,
    pub(super) node: &'a Node,
    /// Where its key or dash starts.
    pub(super) head: usize,
    /// The end of its colon or dash.
    pub(super) opening: usize,
    pub(super) end: usize,
}

/// An entry or element of the new tree.
pub(super) struct Wanted<'a> {
    pub(super) key: Option<&'a Key>,
    pub(super) node: &'a Node,
    /// The index of the written child that it was.
    pub(super) former: Option<usize>,
    /// Whether it is a `<<`, whose text stays although its anchors may have new values.
    pub(super) is_merge: bool,
}

pub(super) struct Children<'a> {
    pub(super) written: Vec<Written<'a>>,
    pub(super) wanted: Vec<Wanted<'a>>,
}

impl<'a> Children<'a> {
    /// `None` if `old` cannot become `new` child by child.
    pub(super) fn of(editor: &Editor<'_>, old: &'a Node, new: &'a Node, slot: Slot) -> Option<Self> {
        let (text, flow) = (editor.text, old.style == Style::Flow);
        let merge = old.extra.as_ref().and_then(|extra| extra.merge.as_ref());
        let written = locate(text, old, merge)?;
        let wanted = match (old.value(), new.value()) {
            _ if written.is_empty() || !new.has_children() => return None,
            (Value::Map(_), Value::Map(new)) => wanted_entries(editor, &written, new, merge),
            (Value::Seq(_), Value::Seq(new)) => wanted_elements(&written, new),
            _ => return None,
        };
        // Brackets on one line have no room for comments.
        let in_block = matches!(slot.parent, Parent::BlockMap | Parent::BlockList);
        (!(flow && in_block && gains_comment(old, new))).then_some(Self { written, wanted })
    }

    /// Whether the same children stand in the same order.
    pub(super) fn stay(&self) -> bool {
        self.wanted.iter().map(|child| child.former).eq((0..self.written.len()).map(Some))
    }
}

fn gains_comment(old: &Node, new: &Node) -> bool {
    fn comments<'a>(node: &'a Node, found: &mut Vec<&'a str>) {
        for (_, child) in children(node) {
            found.extend(child.comment());
            comments(child, found);
        }
    }
    let (mut before, mut after) = (Vec::new(), Vec::new());
    comments(new, &mut after);
    if after.is_empty() {
        return false;
    }
    comments(old, &mut before);
    let before: HashSet<_> = before.into_iter().collect();
    after.iter().any(|comment| !before.contains(comment))
}

/// `None` for the rare forms that have no place for a value: `{a, b}`, `[a: 1]`, `? a`.
fn locate<'a>(text: &str, old: &'a Node, merge: Option<&'a Entry>) -> Option<Vec<Written<'a>>> {
    let flow = old.style == Style::Flow;
    let mut own: Vec<_> = children(old).filter(|(key, _)| !key.is_some_and(|key| key.merged)).collect();
    if let Some((key, value)) = merge {
        let place = own.partition_point(|(_, other)| other.span.start < value.span.start);
        own.insert(place, (Some(key), value));
    }
    let mut cursor = old.span.start as usize;
    if flow {
        cursor = scan::after(text, cursor, if old.as_map().is_some() { b'{' } else { b'[' })?;
        text[old.span.range()].ends_with(['}', ']']).then_some(())?;
    }
    let located = own.into_iter().map(|(key, node)| {
        let head = scan::skip_blank(text, scan::after(text, cursor, b',').filter(|_| flow).unwrap_or(cursor));
        let opening = match key {
            Some(key) => scan::after(text, key.span.end as usize, b':')?,
            None => head + usize::from(!flow),
        };
        cursor = node.span.end as usize;
        Some(Written { key, node, head, opening, end: cursor })
    });
    located.collect()
}

fn wanted_elements<'a>(written: &[Written<'a>], new: &'a [Node]) -> Vec<Wanted<'a>> {
    let former = |node: &Node| {
        let index = written.binary_search_by_key(&node.span.start, |child| child.node.span.start).ok()?;
        (written[index].node.span == node.span).then_some(index)
    };
    new.iter().map(|node| Wanted { key: None, node, former: former(node), is_merge: false }).collect()
}

fn wanted_entries<'a>(
    editor: &Editor<'_>,
    written: &[Written<'a>],
    new: &'a Map,
    merge: Option<&'a Entry>,
) -> Vec<Wanted<'a>> {
    let former = |key: &Key| {
        let index =
            written.binary_search_by_key(&Some(key.span.start), |child| Some(child.key?.span.start)).ok()?;
        (written[index].key?.span == key.span && !key.merged).then_some(index)
    };
    let wanted =
        |(key, node): &'a Entry| Wanted { key: Some(key), node, former: former(key), is_merge: false };
    let mut entries: Vec<_> = new.iter().map(wanted).collect();
    // `<<` stays while the map has every key that it brings in. Own entries override the values.
    let mut find = new.finder();
    if let Some(merge) = merge
        && let Some(merged) = merged_values(editor, &merge.1)
        && merged.keys().all(|key| find(key, 0).is_some())
    {
        entries.retain(|entry| {
            entry.former.is_some() || entry.key.and_then(|key| merged.get(key.as_str())) != Some(&entry.node)
        });
        let merge = Wanted { is_merge: true, ..wanted(merge) };
        let place = entries.iter().rposition(|entry| entry.former.is_some() && entry.former < merge.former);
        entries.insert(place.map_or(0, |before| before + 1), merge);
    }
    entries
}

/// What `<<: sources` will bring in, given the anchors' new values. `None` if an anchor is gone.
fn merged_values<'a>(editor: &'a Editor<'_>, sources: &'a Node) -> Option<HashMap<&'a str, &'a Node>> {
    let current = |node: &'a Node| match node.extra.as_ref().and_then(|extra| extra.alias) {
        Some(anchor) => editor.anchors.get(&anchor),
        None => Some(node),
    };
    let all = current(sources)?;
    let mut merged = HashMap::new();
    for source in all.as_seq().map_or(std::slice::from_ref(all), |seq| seq).iter().rev() {
        let source = if sources.is_alias() { source } else { current(source)? };
        merged.extend(source.as_map()?.iter().map(|(key, value)| (key.as_str(), value)));
    }
    Some(merged)
}
