use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::document::Document;
use crate::fetch::web::may_redirect;
use crate::index::Key;
use crate::{Cache, Entry, File, Reference, Schema, Snapshot};

fn reference(text: &str) -> anyhow::Result<String> {
    Ok(Reference::parse(text, Path::new("/package"))?.to_string())
}

fn template(name: &str, description: String, content: Vec<u8>) -> Entry {
    let files = vec![File::new("data".into(), content, false)];
    let mut entry = Entry {
        name: name.into(),
        publisher: "acme".into(),
        release: "1.0.0".into(),
        description,
        files,
        ..Entry::default()
    };
    entry.update_digest();
    entry
}

fn catalog(entries: &[Entry]) -> String {
    Document::head("acme", "v20270102".parse().unwrap())
        + &Document::body(&[], &entries.iter().collect::<Vec<_>>())
}

#[test]
fn an_annotation_lists_references_in_any_usual_way() {
    for text in [
        "oci://a.example/b, my file.yaml",
        "# Ours\r\noci://a.example/b\r\n\r\nmy file.yaml\r\n",
        r#"["oci://a.example/b", "my file.yaml"]"#,
        "- oci://a.example/b\n- my file.yaml\n",
    ] {
        assert_eq!(crate::reference::split(text), ["oci://a.example/b", "my file.yaml"], "{text}");
    }
    assert_eq!(crate::reference::split("oci://a.example/b oci://c\n"), ["oci://a.example/b", "oci://c"]);
}

#[test]
fn a_reference_has_one_spelling() {
    let pin = format!("@sha256:{}", "0".repeat(64));
    for (text, expected) in [
        ("./a.yaml", "/package/a.yaml"),
        ("file:///a.yaml", "/a.yaml"),
        ("https://A.example:443/a.yaml", "https://a.example/a.yaml"),
        ("http://[::1]:80/a", "http://[::1]/a"),
        ("oci://a.example/b", "oci://a.example/b:latest"),
        ("git+ssh://git@a.example/b.git", "git+ssh://git@a.example/b.git//catalogs/aggregate/latest.yaml"),
        ("git+https://a.example/b//c.yaml?ref=v1", "git+https://a.example/b//c.yaml?ref=v1"),
    ] {
        assert_eq!(reference(&format!("{text}{pin}")).unwrap(), format!("{expected}{pin}"));
        assert_eq!(reference(expected).unwrap(), expected);
    }
}

#[test]
fn an_unsafe_reference_is_refused() {
    for (text, expected) in [
        ("http://a.example/a", "not encrypted"),
        ("http://localhost.a.example/a", "not encrypted"),
        ("git+http://a.example/a", "not encrypted"),
        ("https://u:p@a.example/a", "password"),
        ("git+https://a.example/a?ref=--upload-pack=x", "takes a branch"),
        ("git+ext://a", "not at git+ext://"),
        ("https://a.example/a@sha256:12", "64 hexadecimal digits"),
        ("a\u{1b}b", "no catalog's reference"),
    ] {
        let error = reference(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn a_redirect_neither_drops_tls_nor_leads_to_this_machine() {
    let follows = |first: &str, next: &str| may_redirect(&first.parse().unwrap(), &next.parse().unwrap());
    assert!(
        follows("https://a.example", "https://b.example")
            && follows("http://localhost", "http://127.0.0.1:81")
    );
    for next in ["http://a.example", "http://127.0.0.1", "https://localhost", "file:///a"] {
        assert!(!follows("https://a.example", next), "{next}");
    }
}

#[test]
fn snapshots_are_ordered_by_date_and_then_by_number() {
    let ordered =
        ["v20261231.3", "v20270102", "v20270102.2", "v20270102.10"].map(|it| it.parse::<Snapshot>().unwrap());
    assert!(ordered.is_sorted());
    for text in ["latest", "v20271301", "v20270102.1", "v20270102.02", "20270102"] {
        assert!(text.parse::<Snapshot>().is_err(), "{text}");
    }
}

#[test]
fn a_schema_is_read_as_kubernetes_reads_it() {
    let schema = Schema::of_resource(&json!({"properties": {
        "metadata": {"properties": {"name": {"type": "string"}}},
        "port": {"x-kubernetes-int-or-string": true},
        "share": {"type": "number", "maximum": 1, "exclusiveMaximum": true},
        "open": {"properties": {}, "x-kubernetes-preserve-unknown-fields": true},
        "closed": {"properties": {"a": {}, "b": {}}, "oneOf": [{"properties": {"a": {}}, "required": ["a"]}]},
    }}));
    let schema = schema.unwrap();
    for (yaml, errors) in [
        ("{kind: A, metadata: {labels: {}}, port: http, share: 0.5, open: {c: 1}, closed: {a: 1, b: 2}}", 0),
        ("{port: 80, share: null}", 0),
        ("{port: true, share: 1.0, closed: {a: 1, c: 2}, other: 1}", 4),
    ] {
        let mismatches = schema.check(&funi_yaml::parse_one(yaml, funi_yaml::SourceId::NONE).unwrap());
        assert_eq!(mismatches.len(), errors, "{mismatches:?}");
    }
    assert!(Schema::new(&json!({"$ref": "file:///etc/hostname"})).is_err());
}

#[test]
fn an_index_finds_each_entry_and_reports_its_own_damage() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, reference) = (Cache::at(folder.path()), Reference::parse("a", folder.path()).unwrap());
    let entries: Vec<_> =
        (0..200).map(|number| template(&format!("t{number}"), String::new(), vec![number])).collect();
    let (catalog, _) = cache.store(&reference, self::catalog(&entries).as_bytes()).unwrap();
    for entry in &entries {
        assert_eq!(catalog.find::<Entry>(Key::Name(&entry.id())).unwrap(), std::slice::from_ref(entry));
    }
    assert!(catalog.find::<Entry>(Key::Name("acme/other")).unwrap().is_empty());
    std::fs::write(cache.path("indexes", catalog.digest).unwrap(), [0xff; 64]).unwrap();
    assert!(catalog.summaries().unwrap_err().to_string().contains("is damaged"));
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_catalog_gives_back_every_byte(
        text in "([ \t\r\n#:'\"\\\\a-c0-9é\u{0}\u{85}\u{2028}\u{feff}-]|---|null){0,24}",
        bytes in prop::collection::vec(any::<u8>(), 0..16),
    ) {
        let entries = [template("a", text.clone(), text.into()), template("b", String::new(), bytes)];
        prop_assert_eq!(Document::parse(catalog(&entries).as_bytes()).unwrap().entries, entries);
    }

    #[test]
    fn a_reference_reads_back_as_itself(text in "(https://|oci://|git\\+ssh://|git\\+file:///|)[a-c.:/@]{1,12}(\\?ref=[a-c/-]{1,3})?") {
        if let Ok(spelt) = reference(&text) {
            prop_assert_eq!(reference(&spelt).unwrap(), spelt);
        }
    }
}
