//! Finds the entries of a publisher, and reads their files.

use std::fs::FileType;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, bail};
use regex::Regex;

use super::manifest::{Manifest, Problem};
use super::tree::{Tree, yaml_stem};
use super::{definition, template};
use crate::entry::Publisher;
use crate::layout::CATALOGS;
use crate::{Entry, File};

const MAX_BYTES: u64 = 8 << 20;
const MAX_FILES: usize = 1000;
const FUNCTIONS: &str = "functions";
/// The extensions of files whose line endings are normalised, so that every checkout publishes the
/// same bytes.
const TEXT_EXTENSIONS: [&str; 4] = ["yaml", "yml", "md", "star"];

/// The location of one entry's sources: its folder, the folder of one release, or a single file.
pub(super) struct EntryLocation {
    folder: String,
    name: String,
    pub release: Option<String>,
    only: Option<String>,
}

pub(super) fn find(tree: &Tree, publisher: &str, problems: &mut Vec<Problem>) -> Vec<EntryLocation> {
    for (name, _) in tree.list(publisher, problems) {
        // The Kubernetes function registry keeps its snapshots in `catalogs`, next to `functions`.
        let folder = format!("{publisher}/{name}");
        if ![FUNCTIONS, CATALOGS].contains(&&*name) && tree.holds_yaml(&folder) {
            let message = format!("this is not published; entries are in {publisher}/{FUNCTIONS}");
            problems.push(Problem::warning(folder, message));
        }
    }
    let functions = &format!("{publisher}/{FUNCTIONS}");
    let mut places = Vec::new();
    for (name, kind) in tree.list(functions, problems) {
        let folder = format!("{functions}/{name}");
        if kind.is_file() {
            if let Some(stem) = yaml_stem(&name) {
                places.push(EntryLocation {
                    folder: functions.into(),
                    name: stem.into(),
                    release: None,
                    only: Some(name),
                });
            }
            continue;
        }
        let (releases, others): (Vec<_>, Vec<_>) =
            tree.list(&folder, &mut Vec::new()).into_iter().partition(is_release);
        if releases.is_empty() || !others.is_empty() {
            places.push(EntryLocation {
                folder: folder.clone(),
                name: name.clone(),
                release: None,
                only: None,
            });
        }
        places.extend(releases.into_iter().map(|(release, _)| EntryLocation {
            folder: format!("{folder}/{release}"),
            name: name.clone(),
            release: Some(release),
            only: None,
        }));
    }
    places
}

fn is_release((name, kind): &(String, FileType)) -> bool {
    kind.is_dir() && semver::Version::parse(name).is_ok()
}

/// Decodes UTF-8 text, removes a byte order mark and converts line endings to LF.
pub(super) fn normalize_text(bytes: &[u8]) -> anyhow::Result<String> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.context("this is not UTF-8 text; save the file as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

pub(crate) struct Sources {
    pub folder: String,
    pub name: String,
    pub files: Vec<File>,
}

impl Sources {
    pub(super) fn read(tree: &Tree, place: &EntryLocation, problems: &mut Vec<Problem>) -> Option<Self> {
        let (mut paths, mut folders) = (Vec::from_iter(place.only.clone()), Vec::new());
        folders.extend(place.only.is_none().then(String::new));
        while let Some(inner) = folders.pop() {
            for item in tree.list(format!("{}/{inner}", place.folder).trim_end_matches('/'), problems) {
                match item {
                    item if inner.is_empty() && is_release(&item) => {}
                    (name, kind) if kind.is_dir() => folders.push(format!("{inner}{name}/")),
                    (name, _) => paths.push(format!("{inner}{name}")),
                }
            }
        }
        let (mut files, mut size) = (Vec::new(), 0);
        for path in &paths {
            let whole = format!("{}/{path}", place.folder);
            let metadata = tree.root.join(&whole).metadata().ok();
            size += metadata.as_ref().map_or(0, std::fs::Metadata::len);
            if size > MAX_BYTES || paths.len() > MAX_FILES {
                let limit = format!("an entry holds at most {MAX_FILES} files, and {} MiB", MAX_BYTES >> 20);
                problems.push(Problem::error(&place.folder, limit));
                return None;
            }
            let executable = metadata.is_some_and(|it| it.permissions().mode() & 0o100 != 0);
            match read_file(&tree.root.join(&whole), path, executable) {
                Ok(file) => files.push(file),
                Err(reason) => problems.push(Problem::error(whole, reason)),
            }
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Some(Self { folder: place.folder.clone(), name: place.name.clone(), files })
    }

    /// Returns the entry's definition or template, and reports a problem unless there is exactly
    /// one.
    pub(crate) fn main(&self, problems: &mut Vec<Problem>) -> Option<Manifest> {
        let mut found = Vec::new();
        for file in self.files.iter().filter(|file| file.is_manifest()) {
            match Manifest::parse(&format!("{}/{}", self.folder, file.path), file.text().unwrap_or_default())
            {
                Ok(manifests) => found.extend(manifests),
                Err(problem) => problems.push(problem),
            }
        }
        let kinds = [definition::KIND, template::KIND];
        found.retain(|manifest| kinds.contains(&manifest.kind()));
        match &found[..] {
            [_] => return found.pop(),
            [] if !problems.is_empty() => {}
            [] => problems
                .push(Problem::error(&self.folder, format!("`{}` has no {}", self.name, kinds.join(" or ")))),
            [first, second, ..] => {
                let message =
                    format!("an entry has one definition or template, and {} has one too", first.path);
                problems.push(second.error("", message));
            }
        }
        None
    }

    pub(crate) fn into_entry(self, manifest: &Manifest, publisher: &Publisher) -> Result<Entry, Problem> {
        let Self { folder, name, mut files } = self;
        let mut entry = if manifest.kind() == template::KIND {
            template::decode(manifest, &files)?
        } else {
            // The catalog embeds the definition, so its file is not published separately.
            files.retain(|file| format!("{folder}/{}", file.path) != manifest.path);
            definition::decode(manifest)?
        };
        (entry.name, entry.publisher, entry.files) = (name, publisher.name.clone(), files);
        publisher.fill_in(&mut entry);
        entry.check_files().map_err(|error| Problem::error(folder, error))?;
        entry.update_digest();
        Ok(entry)
    }
}

/// Matches a PEM private key's header followed by key data, even inside a string of JSON, YAML or
/// code. Text that only mentions the header does not match.
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----.{0,200}?[A-Za-z0-9+/]{40}")
        .expect("it is valid")
});

fn read_file(location: &Path, path: &str, executable: bool) -> anyhow::Result<File> {
    let file = File::new(path.into(), std::fs::read(location)?, executable);
    if file.text().is_some_and(|text| text.contains("PRIVATE KEY") && PRIVATE_KEY.is_match(text)) {
        bail!("this holds a private key, and would be published");
    }
    if !file.has_extension(&TEXT_EXTENSIONS) {
        return Ok(file);
    }
    Ok(File::new(path.into(), normalize_text(&file.bytes())?.into(), false))
}
