use std::sync::Arc;

use crate::{Document, Layout, Node, SourceId, emit_styled, parse_one};

fn document(text: &str) -> Document {
    Document::read_all(&Arc::new(text.into()), SourceId(0)).unwrap().remove(0)
}

/// Gives `text` the values of `values`, with both kinds of line end.
#[track_caller]
fn check(text: &str, values: &str, expected: &str) {
    let new = parse_one(values, SourceId::NONE).unwrap();
    let new = parse_one(&crate::emit(&new), SourceId::NONE).unwrap();
    assert_eq!(document(text).rewrite(&new).unwrap(), expected);
    if text.contains('\n') {
        assert_eq!(
            document(&text.replace('\n', "\r\n")).rewrite(&new).unwrap(),
            expected.replace('\n', "\r\n")
        );
    }
}

#[test]
fn a_scalar_keeps_its_quotes_and_comment() {
    check(
        "a: 'x'   # one\nb: 0644\nc: \"1\"\n",
        "{a: it's, b: 420, c: 2}",
        "a: 'it''s'   # one\nb: 0644\nc: 2\n",
    );
    check("a: x\nb:\nc: !!str 1\n", "{a: 'on', b: '010', c: 2}", "a: \"on\"\nb: \"010\"\nc: 2\n");
    check("ms: 3600000\nv: 1.0\n", "{ms: 3.6e+06, v: 1}", "ms: 3600000\nv: 1.0\n");
}

#[test]
fn new_lines_follow_the_layout_around_them() {
    check(
        "a:\n    b:\n      - 1\n\n# end\nc: {} # none\n",
        "{a: {b: [1, 2], d: {e: [3]}}, c: {k: v}}",
        "a:\n    b:\n      - 1\n      - 2\n    d:\n        e:\n          - 3\n\n# end\nc: # none\n    k: v\n",
    );
    check("a:\n- 1\nb:\n  - 1", "{a: [1, 2], b: [1, 2]}", "a:\n- 1\n- 2\nb:\n  - 1\n  - 2");
}

#[test]
fn comments_follow_their_elements() {
    let text = "l:\n# about a\n- name: a # is a\n  v: 1\n- name: b # is b\ns:\n- p # is p\n- q # is q\n";
    check(
        text,
        "{l: [{name: z}, {name: b}, {name: a, v: 2}], s: [o, q, p]}",
        "l:\n- name: z\n- name: b # is b\n# about a\n- name: a # is a\n  v: 2\ns:\n- o\n- q # is q\n- p # is p\n",
    );
}

#[test]
fn a_removed_child_takes_only_its_own_comments() {
    check("a: 1\n# section\n\n# about b\nb: 2 # two\nc: 3\n", "{a: 1, c: 3}", "a: 1\n# section\nc: 3\n");
    check("l:\n- a: 1\n  b: 2\nm:\n  k: v\n", "{l: [{b: 2}], m: {}}", "l:\n- b: 2\nm: {}\n");
    check("# licence\na: 1\nb: 2\n", "{b: 2}", "# licence\nb: 2\n");
}

#[test]
fn block_scalars_stay_blocks() {
    check("k: |\n    a \n    b\n\nz: 1\n", "{k: \"a \\n😀\\n\", z: 1}", "k: |\n    a \n    😀\n\nz: 1\n");
    check(
        "k: >\n  a\n  b\nz: x # c\n",
        "{k: \"a b\\n\", z: \"1\\n2\"}",
        "k: >\n  a\n  b\nz: |- # c\n  1\n  2\n",
    );
    check("k: |\n  a\n  b", "{k: \"a\\nb\", z: 1}", "k: |-\n  a\n  b\nz: 1");
    check("k: v\n    # deep\n", "{k: \"a\\nb\\n\"}", "k: \"a\\nb\\n\"\n    # deep\n");
}

#[test]
fn brackets_and_json_keep_their_form() {
    check(
        "a: [x, y] # c\nb: { k: 1 }\n",
        "{a: [y, 'p,q'], b: {k: 1, l: [2]}}",
        "a: [y, \"p,q\"] # c\nb: { k: 1, l: [2] }\n",
    );
    check("a: [\n  x, # ex\n  z # zed\n]\n", "{a: [z, w, x]}", "a: [\n  z, # zed\n  w,\n  x # ex\n]\n");
    check(
        "{\n\t\"a\": {},\n\t\"b\": \"x\"\n}\n",
        "{a: {k: [1]}, b: w, c: null}",
        "{\n\t\"a\": {\n\t\t\"k\": [\n\t\t\t1\n\t\t]\n\t},\n\t\"b\": \"w\",\n\t\"c\": null\n}\n",
    );
}

#[test]
fn aliases_stay_while_they_are_true() {
    let text = "a: &x\n  k: v\nb: *x\nc:\n  <<: *x\n  own: 1\n";
    check(text, "{a: {k: w}, b: {k: w}, c: {k: w, own: 1}}", &text.replace("k: v", "k: w"));
    check(
        text,
        "{a: {k: w}, b: {k: v}, c: {k: v, own: 1}}",
        "a: &x\n  k: w\nb:\n  k: v\nc:\n  <<: *x\n  k: v\n  own: 1\n",
    );
    check(text, "{a: {k: v}, b: {k: v}, c: {own: 1}}", "a: &x\n  k: v\nb: *x\nc:\n  own: 1\n");
    check(text, "{b: {k: v}, c: {k: v, own: 1}}", "b:\n  k: v\nc:\n  k: v\n  own: 1\n");
}

#[test]
fn comments_can_be_set() {
    let old = document("a: 1 # old\nb: [p, q]\nc:\n- 1\n");
    let mut new = old.root().unwrap().clone();
    new.get_mut("a").unwrap().set_comment("two\nlines");
    new.get_mut("b").and_then(Node::as_seq_mut).unwrap()[1].set_comment("inner");
    new.get_mut("c").unwrap().set_comment("list");
    assert_eq!(old.rewrite(&new).unwrap(), "a: 1 # two lines\nb:\n- p\n- q # inner\nc: # list\n- 1\n");
}

#[test]
fn documents_hold_every_byte() {
    let text = "# licence\n---\na: 1\n...\n%YAML 1.1\n---\nb: |\n  ---\n--- # c\n----: 1\n---\n";
    let documents = Document::read_all(&Arc::new(format!("\u{feff}{text}")), SourceId(0)).unwrap();
    assert_eq!(documents.iter().map(Document::text).collect::<String>(), text);
    let has_value: Vec<_> = documents.iter().map(|document| document.root().is_some()).collect();
    assert_eq!(has_value, [false, true, true, true, false]);
}

#[test]
fn a_styled_tree_is_written_with_its_comments() {
    let text = "# top\nitems:\n- # first\n  a: yes # bare\n  80: [1, 'x']\n  # above\n  b:\n  # below\n# next\n- c: | # text\n    t\n# end\n";
    assert_eq!(emit_styled(document(text).root().unwrap(), Layout::COMPACT), text);
}
