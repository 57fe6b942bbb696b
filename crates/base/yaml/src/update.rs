//! Gives a tree new values while keeping its spans, comments and key order.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::{Entry, Map, Node, Seq, SourceId, Style, Value};

/// The keys whose values identify a list element in Kubernetes resources.
const IDENTIFYING_KEYS: [&str; 7] = ["name", "mountPath", "containerPort", "port", "key", "type", "image"];

impl Node {
    /// Returns the values of `new` with the formatting of `self`, wherever the two correspond.
    ///
    /// Keys keep their order, and list elements keep their comments even if they moved. A comment
    /// in `new` replaces the one in `self`. A number that only changed between integer and float is
    /// left as it was.
    #[must_use]
    pub fn updated_to(&self, new: &Self) -> Self {
        let mut node = self.clone();
        match (&self.value, &new.value) {
            _ if self.is_clone_of(new) => return node,
            (Value::Map(old), Value::Map(new)) => {
                if !old.shares_entries(new) {
                    node.value = Value::Map(update_map(old, new));
                }
            }
            (Value::Seq(old), Value::Seq(new)) => node.value = Value::Seq(update_seq(old, new)),
            (Value::Int(_), Value::Float(_)) | (Value::Float(_), Value::Int(_))
                if self.as_f64() == new.as_f64() => {}
            (old, other) if old == other => {}
            (Value::String(_), Value::String(_)) => node.set(new.clone()),
            _ => {
                node.set(new.clone());
                node.style = new.style;
            }
        }
        if !self.has_children() && node.has_children() {
            node.style = if new.span == self.span { Style::Plain } else { new.style };
        }
        if let Some(comment) = new.comment().filter(|comment| Some(*comment) != self.comment()) {
            node.extra_mut().comment = Some(comment.into());
        }
        if let Some(above) = new.above().filter(|_| self.above().is_none()) {
            node.extra_mut().above = Some(above.into());
        }
        node
    }
}

/// Updates a map. New keys go where `new` has them, unless `new` also reordered the old keys, in
/// which case they go last.
fn update_map(old: &Map, new: &Map) -> Map {
    let mut find = old.finder();
    let mut hint = 0;
    let (mut in_order, mut untouched) = (true, old.len() == new.len());
    let mut entries: Vec<Entry> = Vec::with_capacity(new.len());
    for (key, value) in new {
        let Some(position) = find(key, hint) else {
            untouched = false;
            entries.push((key.clone(), value.clone()));
            continue;
        };
        let (key, previous) = &old.entries()[position];
        let value = previous.updated_to(value);
        untouched &= value.is_clone_of(previous);
        in_order &= position >= hint;
        hint = position + 1;
        entries.push((key.clone(), value));
    }
    if untouched {
        return old.clone();
    }
    if !in_order {
        entries.sort_by_cached_key(|(key, _)| find(key, 0).unwrap_or(usize::MAX));
    }
    Map::from_distinct(entries)
}

fn update_seq(old: &Seq, new: &Seq) -> Seq {
    let mut pairing = Pairing { old, new, partners: vec![None; new.len()], taken: vec![false; old.len()] };
    pairing.pair_equal_ends();
    pairing.pair_by(|node| (node.span.source != SourceId::NONE).then_some(node.span));
    pairing.pair_by(|node| Some(fingerprint(node)));
    for key in IDENTIFYING_KEYS {
        pairing.pair_by(|node| node.get(key).map(fingerprint));
    }
    pairing.pair_neighbours();
    let updated = new.iter().zip(&pairing.partners).map(|(element, partner)| match partner {
        Some(partner) => old[*partner].updated_to(element),
        // The span is cleared, so that a copy is not mistaken for the element that it was copied
        // from.
        None => element.clone().with_span(crate::Span::NONE),
    });
    let updated: Seq = updated.collect();
    let untouched = |(a, b): (&Node, &Node)| a.span == b.span && a.is_clone_of(b);
    if old.len() == updated.len() && old.iter().zip(&updated).all(untouched) { old.clone() } else { updated }
}

/// Finds, for each element of `new`, the element of `old` that it came from.
struct Pairing<'a> {
    old: &'a [Node],
    new: &'a [Node],
    partners: Vec<Option<usize>>,
    taken: Vec<bool>,
}

impl Pairing<'_> {
    fn pair(&mut self, old: usize, new: usize) {
        self.partners[new] = Some(old);
        self.taken[old] = true;
    }

    fn pair_equal_ends(&mut self) {
        let (old, new) = (self.old, self.new);
        let same = |(a, b): &(&Node, &Node)| a == b && (a.span == b.span || b.span.source != a.span.source);
        let prefix = old.iter().zip(new).take_while(same).count();
        let suffix = old[prefix..].iter().rev().zip(new[prefix..].iter().rev()).take_while(same).count();
        (0..prefix).for_each(|index| self.pair(index, index));
        (1..=suffix).for_each(|back| self.pair(old.len() - back, new.len() - back));
    }

    fn pair_by<T: Hash + Eq>(&mut self, identify: impl Fn(&Node) -> Option<T>) {
        if !self.partners.contains(&None) || !self.taken.contains(&false) {
            return;
        }
        let mut waiting: HashMap<T, VecDeque<usize>> = HashMap::new();
        for (index, node) in self.old.iter().enumerate().filter(|(index, _)| !self.taken[*index]) {
            if let Some(identity) = identify(node) {
                waiting.entry(identity).or_default().push_back(index);
            }
        }
        for (index, node) in self.new.iter().enumerate() {
            if self.partners[index].is_none()
                && let Some(partner) =
                    identify(node).and_then(|identity| waiting.get_mut(&identity)?.pop_front())
            {
                self.pair(partner, index);
            }
        }
    }

    /// Pairs the remaining elements by position, wherever both lists have the same number of them
    /// between two paired elements.
    fn pair_neighbours(&mut self) {
        let (mut next_old, mut index) = (0, 0);
        while index < self.new.len() {
            if let Some(partner) = self.partners[index] {
                (next_old, index) = (partner + 1, index + 1);
                continue;
            }
            let came = self.partners[index..].iter().take_while(|partner| partner.is_none()).count();
            if came == self.taken[next_old..].iter().take_while(|taken| !**taken).count() {
                (0..came).for_each(|offset| self.pair(next_old + offset, index + offset));
            }
            index += came;
        }
    }
}

/// Returns a hash that is the same for equal nodes.
fn fingerprint(node: &Node) -> u64 {
    let mut hasher = DefaultHasher::new();
    match node.value() {
        Value::Map(map) => {
            let entries = map.iter().map(|(key, value)| {
                let mut hasher = DefaultHasher::new();
                (key.as_str(), fingerprint(value)).hash(&mut hasher);
                hasher.finish()
            });
            entries.fold(1, u64::wrapping_add).hash(&mut hasher);
        }
        Value::Seq(seq) => seq.iter().for_each(|element| fingerprint(element).hash(&mut hasher)),
        _ => (node.as_str(), node.as_bool(), node.as_f64().map(f64::to_bits)).hash(&mut hasher),
    }
    hasher.finish()
}
