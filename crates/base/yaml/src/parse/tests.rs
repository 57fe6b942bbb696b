use serde_json::json;

use super::*;

fn read(text: &str) -> Node {
    parse_one(text, SourceId(7)).unwrap()
}

fn error_kind(text: &str) -> ErrorKind {
    parse(text, SourceId(7)).unwrap_err().kind
}

#[test]
fn scalars_get_the_types_that_go_gives_them() {
    let node =
        read("[0644, 0x1f, 1_000, -7, 1.10, 1e3, 09, yes, True, ~, 2024-01-02, '1', !!str 2, 1.2.3, +, .]");
    let expected = json!([
        420,
        31,
        1000,
        -7,
        1.1,
        1000.0,
        9.0,
        "yes",
        true,
        null,
        "2024-01-02",
        "1",
        "2",
        "1.2.3",
        "+",
        "."
    ]);
    assert_eq!(node, Node::from(expected));
    let spelled: Vec<_> = node.elements()[..5].iter().map(|node| node.text().unwrap()).collect();
    assert_eq!(spelled, ["0644", "0x1f", "1_000", "-7", "1.10"]);
}

#[test]
fn spans_cover_the_text_of_each_value() {
    let text = "\u{feff}é: &x 'a' # one\r\nb: | # two\r\n  k\r\n\r\n# three\r\nc:\r\n- - 1\r\n-\r\nd: { e: [f: 1, ] }\r\ng:\r\nh: *x\r\n";
    let node = read(text);
    let slices: Vec<_> = node.as_map().unwrap().values().map(|value| &text[value.span().range()]).collect();
    assert_eq!(slices, ["'a'", "| # two\r\n  k", "- - 1\r\n-", "{ e: [f: 1, ] }", "", "*x"]);
    assert_eq!(node.get("é").unwrap().comment(), Some("# one"));
    assert_eq!(node.get("b").unwrap().comment(), Some("# two"));
    assert_eq!(node.as_map().unwrap().entry("c").unwrap().0.span().line_column(text), (6, 1));
    assert_eq!(node.span().source, SourceId(7));
}

#[test]
fn documents_without_a_value_are_skipped() {
    let documents = parse("# licence\n---\n---\na: 1\n...\nb: 2\n---\n# end\n", SourceId(0)).unwrap();
    assert_eq!(documents, [json!({"a": 1}).into(), json!({"b": 2}).into()]);
}

#[test]
fn json_is_read_with_tabs_and_surrogate_pairs() {
    let node = read("{\n\t\"a\":\t[1,\"\\ud83d\\ude00\\/\"],\"b\":18446744073709551615\n}");
    assert_eq!(node.to_json(), json!({"a": [1, "😀/"], "b": u64::MAX}));
}

#[test]
fn own_keys_and_earlier_merges_win() {
    let node = read("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}");
    assert_eq!(node.get("c").unwrap().to_json(), json!({"x": 3, "y": 1, "z": 2}));
}

#[test]
fn bad_input_names_its_cause() {
    assert!(matches!(error_kind("a: 1\na: 2"), ErrorKind::DuplicateKey { key, .. } if key == "a"));
    assert_eq!(error_kind("a: {{ x }}"), ErrorKind::ComplexKey);
    assert_eq!(error_kind("a: &a [*a]"), ErrorKind::CyclicAlias);
    assert_eq!(error_kind("<<: 1"), ErrorKind::BadMerge);
    assert_eq!(error_kind(&"[".repeat(100_000)), ErrorKind::DepthLimit);
    assert_eq!(error_kind(&"- ".repeat(MAX_DEPTH + 2)), ErrorKind::DepthLimit);
    let levels: Vec<_> = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]", n - 1)).collect();
    assert_eq!(error_kind(&format!("a0: &a0 x\n{}", levels.join("\n"))), ErrorKind::AliasLimit);
}

/// Describes every property of a tree that the editor relies on.
fn describe(node: &Node) -> String {
    let children = crate::emit::children(node).map(|(key, child)| format!("{key:?} {}", describe(child)));
    format!(
        "{node:?} {:?} {:?} {:?} ({})",
        node.span,
        node.style,
        node.extra,
        children.collect::<Vec<_>>().join(", ")
    )
}

#[test]
fn the_shortcut_reads_what_the_general_parser_reads() {
    const MANIFEST: &str = "# head\n---\na: b c # one\n\"k\": 'v'\nl:\n- x: 1\n  y:\n    - - -2\n    -\n  # two\n  z: [p, \"q\", {r: s}]\n\
        - http://é:80/#f\nt: |\n  u\n\n   # v\nm:\n  w: |- # three\n    x\n\n  n:\ne: {}\n";
    const PIECES: [&str; 28] = [
        " ", "  ", "\n", "\n", "\n  ", "\r\n", "-", "- ", ":", ": ", "#", " #", ",", "[", "]", "{", "}", "'",
        "\"", "|", "?", "\\", "a", "~", ".", "\u{a0}", "%", "<<",
    ];
    let mut taken = 0;
    for seed in 0..30_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut text = if seed % 4 == 0 { MANIFEST.replace('\n', "\r\n") } else { MANIFEST.to_owned() };
        for _ in 0..rng.usize(..4) {
            let start = text.floor_char_boundary(rng.usize(..=text.len()));
            let end = text.floor_char_boundary(start + [0, 0, 1, 3, 999][rng.usize(..5)]);
            text.replace_range(start..end, PIECES.get(rng.usize(..36)).unwrap_or(&""));
        }
        let Some(events) = quick::events(&text, 0) else { continue };
        let [quick, general] = [Events::Quick(events.into_iter()), Events::general(&text)].map(|events| {
            let read = Builder::new(&text, 0, events, SourceId(0), &AtomicUsize::new(0)).document();
            read.map(|root| root.as_ref().map(describe))
        });
        assert_eq!(quick, general, "{text:?}");
        taken += 1;
    }
    assert!(taken > 10_000, "{taken}");
}

#[test]
fn only_a_bare_word_is_an_old_boolean() {
    for text in ["[&a yes, *a, Off, 'yes', !!str no, yEs]", "- yes\n- on\n- n\n- \"no\"\n- 1:20\n- true\n"] {
        let found: Vec<_> = read(text).elements().iter().map(Node::as_old_boolean).collect();
        assert_eq!(found, [Some(true), Some(true), Some(false), None, None, None], "{text}");
    }
}

#[test]
fn what_pasting_leaves_behind_is_named() {
    for (text, cause) in [
        ("a:\u{a0}1\nb: 2", "no-break space"),
        ("a: 1\nb:\u{a0}2\nc: 3", "no-break space"),
        ("```yaml\na: 1\n```", "Markdown"),
        ("a: 1\n```", "Markdown"),
    ] {
        assert!(error_kind(text).to_string().contains(cause), "{text:?}: {}", error_kind(text));
    }
}
