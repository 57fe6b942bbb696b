//! The catalog that is embedded in the binary. Its sources are an ordinary registry, in `builtin/`.

use std::sync::LazyLock;

use super::manifest::Manifest;
use super::sources::Sources;
use crate::entry::Publisher;
pub use crate::layout::BUILTIN_PUBLISHER as PUBLISHER;
use crate::{Entry, File};

pub const GROUP: &str = "fn.kpt.dev";

/// The path (relative to the publisher's folder) and the text of each embedded file.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/builtin.rs"));

/// Returns the built-in entries. A test validates them as it would any registry, so they are only
/// parsed here.
pub fn entries() -> &'static [Entry] {
    static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
        let manifest = FILES.iter().find(|(path, _)| *path == "publisher.yaml");
        let manifest = manifest.and_then(|(path, text)| Manifest::parse(path, text).ok()?.pop());
        let publisher = manifest.and_then(|it| Publisher::decode(PUBLISHER, &it).ok()).unwrap_or_default();
        let files = FILES.iter().filter_map(|(path, text)| {
            let (name, path) = path.strip_prefix("functions/")?.split_once('/')?;
            Some((name, File::new(path.into(), text.as_bytes().into(), false)))
        });
        let read = |files: &[(&str, File)]| {
            let (name, files) = (files[0].0.to_owned(), files.iter().map(|(_, file)| file.clone()).collect());
            let sources = Sources { folder: name.clone(), name, files };
            let manifest = sources.main(&mut Vec::new())?;
            sources.into_entry(&manifest, &publisher).ok()
        };
        files.collect::<Vec<_>>().chunk_by(|a, b| a.0 == b.0).filter_map(read).collect()
    });
    &ENTRIES
}

pub fn contains(entry: &Entry) -> bool {
    entry.publisher == PUBLISHER && entries().contains(entry)
}

/// Returns the reason if an entry of another catalog would shadow the built-in publisher or a
/// built-in kind.
pub(crate) fn clash(entry: &Entry) -> Option<String> {
    if entry.publisher.split('/').next() == Some(PUBLISHER) {
        return Some(format!("the publisher `{PUBLISHER}` is the built-in catalog's"));
    }
    let own = (entry.group == GROUP).then(|| entries().iter().find(|own| own.kind() == entry.kind()))??;
    Some(format!(
        "{} of {GROUP} belongs to the built-in {}, which no catalog can shadow",
        own.kind(),
        own.id()
    ))
}
