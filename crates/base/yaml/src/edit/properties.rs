//! Property tests that apply random edits to random documents in random styles.

use std::sync::Arc;

use fastrand::Rng;

use crate::emit::children;
use crate::{Document, Layout, Map, Node, Seq, SourceId, emit, emit_styled, parse_one};

const CASES: u64 = 4000;

const STRINGS: [&str; 26] = [
    "a",
    "word",
    "two words",
    "",
    " lead",
    "trail ",
    "on",
    "010",
    "1e3",
    "null",
    "a: b",
    "a #b",
    "- x",
    "é😀",
    "it's \"q\"",
    "l1\nl2",
    "l1\nl2\n",
    " in\nout\n\n",
    "\n\nx",
    "t\tab",
    "\u{85}\r",
    "[x], {y}",
    "*s &a",
    "---",
    "#\n# c\n",
    "<<",
];

const SCALARS: [&str; 14] = [
    "x",
    "'q''s'",
    "\"d\\n\"",
    "0644",
    "1.10",
    "~",
    "yes",
    "True",
    "!!str 5",
    "2024-01-02",
    "é",
    "[]",
    "{ }",
    "a-",
];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn value(rng: &mut Rng, depth: usize) -> Node {
    match rng.usize(..if depth < 2 { 8 } else { 6 }) {
        0 => rng.i64(-9..99).into(),
        1 => [Node::NULL, true.into(), 0.5.into(), 1e300.into()][rng.usize(..4)].clone(),
        6 => (0..rng.usize(..3)).map(|_| value(rng, depth + 1)).collect::<Seq>().into(),
        7 => {
            (0..rng.usize(..3)).map(|_| (pick(rng, &STRINGS), value(rng, depth + 1))).collect::<Map>().into()
        }
        _ => pick(rng, &STRINGS).into(),
    }
}

/// Generates YAML in the styles that people use, with a number in each key and comment to make
/// every line unique.
struct Generator {
    rng: Rng,
    out: String,
    serial: usize,
    /// The names of the anchors so far, and whether each is on a map.
    anchors: Vec<(String, bool)>,
    uses_anchors: bool,
}

impl Generator {
    fn name(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix}{}", self.serial)
    }

    fn sometimes(&mut self, prefix: &str) {
        if self.rng.usize(..4) == 0 {
            let text = self.name(prefix);
            self.out += &text;
        }
    }

    fn line(&mut self, indent: usize) {
        self.out += pick(&mut self.rng, &["\n", "\n", "\n", "\n\n"]);
        self.out += &" ".repeat(indent);
    }

    fn block(&mut self, is_map: bool, indent: usize, depth: usize) {
        for index in 0..self.rng.usize(1..4) {
            if index > 0 {
                self.line(indent);
                if self.rng.usize(..5) == 0 {
                    let comment = self.name("# above ");
                    self.out += &comment;
                    self.line(indent);
                }
            }
            let map_anchor = self.anchors.iter().find(|anchor| anchor.1).map(|anchor| anchor.0.clone());
            if let Some(anchor) = map_anchor.filter(|_| is_map && index == 1 && self.rng.bool()) {
                self.out.extend(["<<: *", &anchor]);
                continue;
            }
            let head = if is_map { self.name("k") + ":" } else { "-".into() };
            self.out += &head;
            self.child(is_map, indent, depth + 1);
        }
    }

    fn child(&mut self, in_map: bool, indent: usize, depth: usize) {
        let kind = self.rng.usize(..if depth < 4 { 11 } else { 7 });
        let anchor = (self.uses_anchors && kind != 0 && self.rng.usize(..5) == 0).then(|| self.name("a"));
        self.out.extend(anchor.iter().flat_map(|anchor| [" &", anchor]));
        match kind {
            0 if !self.anchors.is_empty() => {
                self.out.extend([" *", &self.anchors[self.rng.usize(..self.anchors.len())].0]);
            }
            1 => {}
            2 => {
                self.out += pick(&mut self.rng, &[" |", " >", " |-", " |+", " >- # header"]);
                self.out.extend(["\n", &" ".repeat(indent + 2), "text"]);
                self.line(indent + 2);
                self.out += "# more ";
            }
            3 => self.flow(indent, depth),
            7.. => {
                let step = self.rng.usize(usize::from(kind > 8 || !in_map)..5);
                if in_map || anchor.is_some() || step < 2 {
                    self.sometimes(" # opening ");
                    self.line(indent + step);
                } else {
                    self.out += &" ".repeat(step - 1);
                }
                self.block(kind > 8, indent + step, depth);
            }
            _ => self.out.extend([" ", pick(&mut self.rng, &SCALARS)]),
        }
        if kind < 7 {
            self.sometimes("  # line ");
        }
        self.anchors.extend(anchor.map(|anchor| (anchor, kind > 8)));
    }

    fn flow(&mut self, indent: usize, depth: usize) {
        let (is_map, spread) = (self.rng.bool(), self.rng.bool());
        self.out += if is_map { " {" } else { " [" };
        for remaining in (0..self.rng.usize(1..4)).rev() {
            if spread {
                self.sometimes(" # inside ");
                self.line(indent + 2);
            }
            if is_map {
                let key = self.name("f");
                self.out.extend([&key, ":"]);
            }
            if depth < 4 && self.rng.usize(..5) == 0 {
                self.flow(indent + 2, depth + 1);
            } else {
                self.out.extend([" ", pick(&mut self.rng, &SCALARS)]);
            }
            self.out += if remaining > 0 || self.rng.usize(..4) == 0 { "," } else { "" };
        }
        self.out += if is_map { "}" } else { "]" };
    }
}

fn generate(seed: u64, uses_anchors: bool) -> (Rng, Document) {
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        out: String::new(),
        serial: 0,
        anchors: Vec::new(),
        uses_anchors,
    };
    generator.out += pick(&mut generator.rng, &["", "---\n", "# head\n\n", "\u{feff}"]);
    generator.block(true, 0, 0);
    generator.out += pick(&mut generator.rng, &["\n", "\n", "", "\n# foot\n", "\n...\n"]);
    let text = if generator.rng.bool() { generator.out } else { generator.out.replace('\n', "\r\n") };
    let documents = Document::read_all(&Arc::new(text.clone()), SourceId(0));
    (generator.rng, documents.unwrap_or_else(|error| panic!("{error}\n{text}")).remove(0))
}

fn mutate(rng: &mut Rng, node: &mut Node, is_root: bool) {
    let count = children(node).count();
    let (action, index) = (rng.usize(usize::from(is_root)..9), rng.usize(..count.max(1)));
    if action == 0 || count == 0 {
        *node = value(rng, 0);
    } else if let Some(map) = node.as_map_mut() {
        let key = map.entries()[index].0.to_string();
        match action {
            1 => _ = map.insert(pick(rng, &STRINGS), value(rng, 0)),
            2 => map.insert_at(index, format!("new{}", rng.u32(..)), value(rng, 0)),
            3 if count > 1 || !is_root => _ = map.remove(&key),
            _ => mutate(rng, map.get_mut(&key).unwrap(), false),
        }
    } else if let Some(seq) = node.as_seq_mut() {
        match action {
            1 => seq.insert(rng.usize(..=count), value(rng, 0)),
            2 => rng.shuffle(seq),
            3 => _ = seq.remove(index),
            4 => seq.extend_from_within(index..=index),
            _ => mutate(rng, &mut seq[index], false),
        }
    }
}

/// Keeps only the values of a node, as an external function would.
fn bare(node: &Node) -> Node {
    parse_one(&emit(node), SourceId::NONE).unwrap()
}

#[test]
fn fresh_text_reads_back() {
    for seed in 0..CASES {
        let node = value(&mut Rng::with_seed(seed), 0);
        assert_eq!(bare(&node), node, "{}", emit(&node));
        let json: serde_json::Value = serde_json::from_str(&emit_styled(&node, Layout::JSON)).unwrap();
        assert_eq!(Node::from(json), node);
    }
}

#[test]
fn the_same_values_change_no_byte() {
    for seed in 0..CASES {
        let (_, document) = generate(seed, true);
        let root = document.root().unwrap();
        assert_eq!(document.rewrite(&bare(root)).unwrap(), document.text());
        let styled = parse_one(&emit_styled(root, Layout::WIDE), SourceId::NONE).unwrap();
        assert_eq!(document.rewrite(&styled).unwrap(), document.text());
    }
}

#[test]
fn an_edit_reads_back() {
    for seed in 0..CASES * 3 {
        let (mut rng, document) = generate(seed, seed % 2 == 0);
        let mut new = document.root().unwrap().clone();
        (0..rng.usize(1..4)).for_each(|_| mutate(&mut rng, &mut new, true));
        let new = if rng.bool() { bare(&new) } else { new };
        let text = document.rewrite(&new).unwrap_or_else(|_| {
            let old = document.root().unwrap();
            let attempt = super::splice(
                document.text(),
                0,
                old,
                &old.updated_to(&new),
                super::BlockScalarFallback::QuoteAll,
            );
            panic!("seed {seed}\n{}\n{new:?}\n{attempt}", document.text())
        });
        assert_eq!(parse_one(&text, SourceId::NONE).unwrap(), new, "seed {seed}");
    }
}

#[test]
fn an_edit_leaves_the_lines_of_other_entries_alone() {
    for seed in 0..CASES {
        let (mut rng, document) = generate(seed, false);
        let (text, mut new) = (document.text(), document.root().unwrap().clone());
        let keys: Vec<_> = new.as_map().unwrap().keys().map(ToString::to_string).collect();
        let index = rng.usize(..keys.len());
        mutate(&mut rng, new.get_mut(&keys[index]).unwrap(), false);
        let start_of = |key: &String| text.find(&format!("{key}:")).unwrap();
        let (start, end) = (start_of(&keys[index]), keys.get(index + 1).map_or(text.len(), start_of));
        let edited = document.rewrite(&bare(&new)).unwrap();
        // Block scalars that depend on the blank lines or the end after them may be quoted.
        if text.ends_with('\n') && !text.contains("|+") {
            assert!(edited.starts_with(&text[..start]) && edited.ends_with(&text[end..]), "{text}\n{edited}");
        }
    }
}
