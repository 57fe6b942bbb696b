//! Copies a template into a package. The copy records its origin, so that an upgrade never loses
//! local edits.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use funi_host::files::write_whole;
use funi_yaml::SourceId;
use serde::{Deserialize, Serialize};

use crate::entry::is_plain_path;
use crate::files::read;
use crate::registry::{self, Problem};
use crate::{Digest, Entry, document};

/// The folder of a package that holds the copies, each in `PUBLISHER/ENTRY`.
pub const FOLDER: &str = "catalog";
/// The file that records a copy's origin. It is hidden, so that it is not read as one of the
/// package's resources.
pub const ORIGIN: &str = ".funi-origin";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    version: u32,
    /// The entry's name, as `PUBLISHER/ENTRY`.
    pub name: String,
    pub release: String,
    pub digest: Digest,
    /// The digest of each file at the time it was copied.
    files: BTreeMap<String, Digest>,
}

/// Hashes a file, ignoring the style of its line endings because Git may convert them.
fn fingerprint(bytes: &[u8]) -> Digest {
    str::from_utf8(bytes).map_or_else(|_| Digest::of(bytes), |text| Digest::of(text.replace("\r\n", "\n")))
}

fn current_fingerprint(folder: &Path, path: &str) -> Option<Digest> {
    read(&folder.join(path)).ok().map(|bytes| fingerprint(&bytes))
}

impl Origin {
    /// Reads the origin of the copy in `folder`. Returns `None` if the folder is not a copy.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(ORIGIN);
        let parse = || {
            let origin: Self =
                document::decode(&funi_yaml::parse_one(str::from_utf8(&read(&path)?)?, SourceId::NONE)?)?;
            ensure!(origin.version == FORMAT, "this funi reads `version: {FORMAT}`");
            ensure!(origin.files.keys().all(|path| is_plain_path(path)), "a path leaves the folder");
            Ok(origin)
        };
        path.exists().then(parse).transpose().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Returns the entry's digest if the copy in `folder` is unedited, and otherwise a digest that
    /// covers the edits.
    pub fn current_digest(&self, folder: &Path) -> Digest {
        let now: Vec<_> = self.files.keys().map(|path| current_fingerprint(folder, path)).collect();
        if now.iter().copied().eq(self.files.values().copied().map(Some)) {
            self.digest
        } else {
            Digest::of(serde_json::json!([self.digest, now]).to_string())
        }
    }
}

/// Copies a template, without its examples, to the folder `inner` of `package`. Returns the edited
/// files that were kept.
///
/// A locally edited file is kept if the new release does not change it, and is a conflict if it
/// does. With `force`, all local edits are overwritten.
pub fn write(entry: &Entry, package: &Path, inner: &str, force: bool) -> Result<Vec<String>> {
    // `funi catalog build` checks this too, but the catalog may have been made by another tool.
    let mut problems = Vec::new();
    registry::check_resources(entry, &entry.full_id(), &mut problems);
    if let Some(Problem { place, message, .. }) = problems.iter().find(|problem| problem.is_error) {
        bail!("{place}: {message}");
    }
    let folder = package.join(inner);
    let old = Origin::read(&folder)?.map(|origin| origin.files).unwrap_or_default();
    let files = entry.files.iter().filter(|file| !file.is_example());
    let new: BTreeMap<_, _> = files.map(|file| (file.path.clone(), fingerprint(&file.bytes()))).collect();

    let (mut changes, mut kept, mut conflicts) = (Vec::new(), Vec::new(), Vec::new());
    // These files already have the right content, but may have become executable.
    let mut programs = Vec::new();
    for path in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let whole = Path::new(inner).join(path);
        if let Some(link) =
            whole.ancestors().find(|it| it.file_name().is_some() && package.join(it).is_symlink())
        {
            bail!("{} is a symbolic link, and nothing is written through one", package.join(link).display());
        }
        let (copied, current, incoming) =
            (old.get(path).copied(), current_fingerprint(&folder, path), new.get(path).copied());
        match () {
            () if current == incoming => {
                programs.extend(entry.file(path).filter(|file| file.executable && incoming.is_some()));
            }
            () if current == copied || force => changes.push(path),
            () if copied == incoming => kept.push(path.clone()),
            () => conflicts.push(folder.join(path).display().to_string()),
        }
    }
    ensure!(
        conflicts.is_empty(),
        "{} would overwrite your edits to {}; nothing is changed. --force drops the edits",
        entry.full_id(),
        conflicts.join(", ")
    );
    // Old files are removed first, because a new file may have the name of an old folder.
    for path in changes.iter().filter(|path| !new.contains_key(**path)) {
        fs_err::remove_file(folder.join(path))?;
        for parent in Path::new(path).ancestors().skip(1).filter(|it| it.file_name().is_some()) {
            _ = std::fs::remove_dir(folder.join(parent));
        }
    }
    let mut written =
        changes.iter().filter(|path| new.contains_key(**path)).filter_map(|path| entry.file(path));
    written.try_for_each(|file| file.write_into(&folder))?;
    for path in programs.iter().map(|file| folder.join(&file.path)) {
        let mode = fs_err::metadata(&path)?.permissions().mode();
        fs_err::set_permissions(path, Permissions::from_mode(mode | (mode & 0o444) >> 2))?;
    }
    let origin = Origin {
        version: FORMAT,
        name: entry.id(),
        release: entry.release.clone(),
        digest: entry.digest,
        files: new,
    };
    write_whole(&folder.join(ORIGIN), funi_yaml::emit(&serde_json::json!(origin).into()).as_bytes(), 0o644)?;
    Ok(kept)
}
