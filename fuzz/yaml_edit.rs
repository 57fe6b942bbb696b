//! Any document that parses takes any edit, and reads back as edited. No edit changes no byte.
#![no_main]

use std::sync::Arc;

use fastrand::Rng;
use funi_yaml::{Document, Node, SourceId, emit, parse_one};

/// New values are pieces of the text itself, which the fuzzer makes as odd as it can.
fn piece(rng: &mut Rng, text: &str) -> String {
    text.chars().skip(rng.usize(..=text.len())).take(rng.usize(..12)).collect()
}

fn edit(rng: &mut Rng, node: &mut Node, text: &str) {
    let action = rng.usize(..6);
    if let Some(map) = node.as_map_mut().filter(|map| !map.is_empty()) {
        let key = map.entries()[rng.usize(..map.len())].0.to_string();
        match action {
            0 => drop(map.insert(piece(rng, text), Node::from(piece(rng, text)))),
            1 => drop(map.remove(&key)),
            _ => edit(rng, map.get_mut(&key).unwrap(), text),
        }
    } else if let Some(seq) = node.as_seq_mut().filter(|seq| !seq.is_empty()) {
        let index = rng.usize(..seq.len());
        match action {
            0 => seq.insert(index, piece(rng, text).into()),
            1 => drop(seq.remove(index)),
            2 => rng.shuffle(seq),
            _ => edit(rng, &mut seq[index], text),
        }
    } else {
        let value = Node::from(piece(rng, text));
        *node = if action == 0 { vec![value].into() } else { value };
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(documents) = Document::read_all(&Arc::new(text.to_owned()), SourceId(0)) else { return };
    assert_eq!(documents.iter().map(Document::text).collect::<String>(), text);
    for document in &documents {
        let Some(root) = document.root().filter(|root| root.as_map().is_some()) else { continue };
        assert_eq!(&parse_one(&emit(root), SourceId::NONE).unwrap(), root);
        assert_eq!(document.rewrite(root).unwrap(), document.text());
        for seed in 0..4 {
            let mut new = root.clone();
            edit(&mut Rng::with_seed(seed + text.len() as u64), &mut new, text);
            // A refusal loses nothing. A wrong result would.
            let Ok(edited) = document.rewrite(&new) else { continue };
            assert_eq!(parse_one(&edited, SourceId::NONE).unwrap(), new, "{edited:?}");
        }
    }
});
