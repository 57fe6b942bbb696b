//! A template's copy in a package, which remembers its origin so that an upgrade loses no edit.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use funi_host::files::write_whole;
use funi_yaml::SourceId;
use serde::{Deserialize, Serialize};

use crate::entry::is_plain_path;
use crate::fetch::read;
use crate::registry::{self, Problem};
use crate::{Digest, Entry, document};

/// Where copies are in a package, each below `PUBLISHER/ENTRY`.
pub const FOLDER: &str = "catalog";
/// Hidden, so that it is no part of the package's resources.
pub const ORIGIN: &str = ".funi-origin";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    version: u32,
    /// `PUBLISHER/ENTRY`.
    pub name: String,
    pub release: String,
    pub digest: Digest,
    /// As they were copied.
    files: BTreeMap<String, Digest>,
}

/// Line ends do not count, since Git may convert them.
fn fingerprint(bytes: &[u8]) -> Digest {
    str::from_utf8(bytes).map_or_else(|_| Digest::of(bytes), |text| Digest::of(text.replace("\r\n", "\n")))
}

fn present(folder: &Path, path: &str) -> Option<Digest> {
    read(&folder.join(path)).ok().map(|bytes| fingerprint(&bytes))
}

impl Origin {
    /// `None` if the folder is no copy.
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

    /// The entry's digest while the copy in `folder` is true to it, and another after any edit.
    pub fn current_digest(&self, folder: &Path) -> Digest {
        let now: Vec<_> = self.files.keys().map(|path| present(folder, path)).collect();
        if now.iter().copied().eq(self.files.values().copied().map(Some)) {
            self.digest
        } else {
            Digest::of(serde_json::json!([self.digest, now]).to_string())
        }
    }
}

/// Makes `inner`, a folder below `package`, a copy of the template without its examples. An edited file is kept if
/// the release leaves it alone, and otherwise is a conflict, unless `force` is set. Gives the edited files that
/// were kept.
pub fn write(entry: &Entry, package: &Path, inner: &str, force: bool) -> Result<Vec<String>> {
    // A catalog need not come from `build`, which checks this too.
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
    // Those that need no new content, but may have become executable.
    let mut programs = Vec::new();
    for path in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let whole = Path::new(inner).join(path);
        if let Some(link) =
            whole.ancestors().find(|it| it.file_name().is_some() && package.join(it).is_symlink())
        {
            bail!("{} is a symbolic link, and nothing is written through one", package.join(link).display());
        }
        let (was, is, will) = (old.get(path).copied(), present(&folder, path), new.get(path).copied());
        match () {
            () if is == will => {
                programs.extend(entry.file(path).filter(|file| file.executable && will.is_some()));
            }
            () if is == was || force => changes.push(path),
            () if was == will => kept.push(path.clone()),
            () => conflicts.push(folder.join(path).display().to_string()),
        }
    }
    ensure!(
        conflicts.is_empty(),
        "{} would overwrite your edits to {}; nothing is changed. --force drops the edits",
        entry.full_id(),
        conflicts.join(", ")
    );
    // What goes is removed first, since a file may take the place of its folder.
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
