//! Finds the entries of a publisher, and reads their files.

use std::fs::FileType;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::tree::{Tree, yaml_stem};
use super::{CATALOGS, Manifest, Problem, definition, template};
use crate::entry::Publisher;
use crate::{Entry, File};

const MOST_BYTES: u64 = 8 << 20;
const MOST_FILES: usize = 1000;
const FUNCTIONS: &str = "functions";
/// These mean the same with any line ends, and are published with one kind, whoever checked them out.
const TEXTS: [&str; 4] = ["yaml", "yml", "md", "star"];

/// Where one entry is: a folder, a folder for each release, or a single file.
pub(super) struct Place {
    folder: String,
    name: String,
    pub release: Option<String>,
    only: Option<String>,
}

pub(super) fn find(tree: &Tree, publisher: &str, problems: &mut Vec<Problem>) -> Vec<Place> {
    for (name, _) in tree.list(publisher, problems) {
        // Kubernetes' registry keeps its snapshots beside the functions.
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
                places.push(Place {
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
            places.push(Place { folder: folder.clone(), name: name.clone(), release: None, only: None });
        }
        places.extend(releases.into_iter().map(|(release, _)| Place {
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

/// Text as every editor would have saved it.
pub(super) fn tidy(bytes: &[u8]) -> Result<String, &'static str> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or("this is not UTF-8 text; save the file as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

pub(crate) struct Sources {
    pub folder: String,
    pub name: String,
    pub files: Vec<File>,
}

impl Sources {
    pub(super) fn read(tree: &Tree, place: &Place, problems: &mut Vec<Problem>) -> Option<Self> {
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
            if size > MOST_BYTES || paths.len() > MOST_FILES {
                let limit =
                    format!("an entry holds at most {MOST_FILES} files, and {} MiB", MOST_BYTES >> 20);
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

    /// The one definition or template among the manifests.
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
            // The catalog holds the definition itself.
            files.retain(|file| format!("{folder}/{}", file.path) != manifest.path);
            definition::decode(manifest)?
        };
        (entry.name, entry.publisher, entry.files) = (name, publisher.name.clone(), files);
        publisher.fill_in(&mut entry);
        entry.check_files().map_err(|error| Problem::error(folder, error))?;
        entry.seal();
        Ok(entry)
    }
}

/// PEM's opening with a body, on its own or inside a string of JSON, YAML or code. A text that only names it passes.
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----.{0,200}?[A-Za-z0-9+/]{40}")
        .expect("it is valid")
});

fn read_file(location: &Path, path: &str, executable: bool) -> Result<File, String> {
    let file =
        File::new(path.into(), std::fs::read(location).map_err(|error| error.to_string())?, executable);
    if file.text().is_some_and(|text| text.contains("PRIVATE KEY") && PRIVATE_KEY.is_match(text)) {
        return Err("this holds a private key, and would be published".into());
    }
    if !file.has_extension(&TEXTS) {
        return Ok(file);
    }
    Ok(File::new(path.into(), tidy(&file.bytes())?.into(), false))
}
