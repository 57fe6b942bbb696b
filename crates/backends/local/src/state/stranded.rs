//! Finds state that was left behind when its package was renamed or moved.

use std::fmt;
use std::path::{Path, PathBuf};

use funi_host::files::write_whole;
use funi_model::Id;
use rusqlite::{Connection, OpenFlags};
use serde::{Deserialize, Serialize};

pub(super) const LOCK_FILE: &str = "lock";
pub(super) const DATABASE_FILE: &str = "funi.db";
const OWNER_FILE: &str = "owner.json";
const OWNER_VERSION: u32 = 1;

/// A few names are enough to recognise a package under another path.
const FUNCTIONS_RECORDED: usize = 20;
const MOST_NAMED: usize = 5;

/// The content of `owner.json`: the package that last used the state folder.
#[derive(PartialEq, Serialize, Deserialize)]
struct Owner {
    version: u32,
    paths: Vec<PathBuf>,
    functions: Vec<String>,
}

/// A state folder that holds something, and that no `funi up` is using.
#[derive(Debug)]
pub struct Stranded {
    folder: PathBuf,
    /// The package's path. A folder that an earlier release made does not record it.
    package: Option<PathBuf>,
    /// The numbers of deployments, secrets, waiting calls and dead letters.
    contents: [u32; 4],
}

impl fmt::Display for Stranded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted =
            self.contents.iter().zip(["deployed function", "secret", "waiting call", "dead letter"]);
        let contents: Vec<_> = (counted.filter(|(count, _)| **count > 0))
            .map(|(count, noun)| format!("{count} {noun}{}", if *count == 1 { "" } else { "s" }))
            .collect();
        let package = self
            .package
            .as_ref()
            .map_or("a package at another path".into(), |path| path.display().to_string());
        write!(
            f,
            "the state of {package} is not in use, and holds {}. If that was this package, start with `--state {}`. \
             If you no longer need it, delete that folder",
            contents.join(", "),
            self.folder.display(),
        )
    }
}

pub(super) fn claim(
    root: Option<&Path>,
    folder: &Path,
    package: &[PathBuf],
    functions: &[Id],
    is_new: bool,
) -> Vec<Stranded> {
    let mut names: Vec<String> = functions.iter().map(Id::to_string).collect();
    names.sort();
    let recorded = names.iter().take(FUNCTIONS_RECORDED).cloned().collect();
    let owner = Owner { version: OWNER_VERSION, paths: package.to_vec(), functions: recorded };
    if read_owner(folder).as_ref() != Some(&owner)
        && let Ok(text) = serde_json::to_vec(&owner)
    {
        // Without the record, the folder is only harder to recognise later.
        let _ = write_whole(&folder.join(OWNER_FILE), text, 0o600);
    }

    let siblings = root.and_then(|root| root.read_dir().ok()).into_iter().flatten().flatten();
    let folders =
        siblings.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path());
    let mut candidates = Vec::new();
    for other in folders.filter(|other| other != folder) {
        let owner = read_owner(&other);
        let is_gone = owner.as_ref().is_some_and(|owner| owner.paths.iter().any(|path| !path.exists()));
        let is_alike =
            owner.as_ref().map(|owner| owner.functions.iter().any(|name| names.binary_search(name).is_ok()));
        // A package that still exists elsewhere is mentioned only at the first start, as a copy or a new release of it.
        if is_gone || (is_new && is_alike != Some(false)) {
            candidates.push((is_alike != Some(true), other, owner));
        }
    }
    candidates.sort_by(|one, other| (one.0, &one.1).cmp(&(other.0, &other.1)));
    let stranded = candidates.into_iter().filter_map(|(_, folder, owner)| {
        let contents = contents(&folder).filter(|contents| *contents != [0; 4])?;
        Some(Stranded { folder, package: owner.and_then(|owner| owner.paths.into_iter().next()), contents })
    });
    stranded.take(MOST_NAMED).collect()
}

/// The paths of the package that last used the folder, as they were given.
pub(super) fn last_package(folder: &Path) -> Vec<PathBuf> {
    read_owner(folder).map(|owner| owner.paths).unwrap_or_default()
}

fn read_owner(folder: &Path) -> Option<Owner> {
    let owner: Owner = serde_json::from_slice(&std::fs::read(folder.join(OWNER_FILE)).ok()?).ok()?;
    (owner.version == OWNER_VERSION).then_some(owner)
}

/// Returns `None` if the folder is in use, or has no database that can be read.
fn contents(folder: &Path) -> Option<[u32; 4]> {
    let lock = std::fs::File::open(folder.join(LOCK_FILE)).ok()?;
    lock.try_lock_shared().ok()?;
    // A reader that may write also cleans up SQLite's other files after itself.
    let database =
        Connection::open_with_flags(folder.join(DATABASE_FILE), OpenFlags::SQLITE_OPEN_READ_WRITE).ok()?;
    let count =
        |rows: &str| database.query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get(0)).ok();
    Some([
        count("functions")?,
        count("secrets")?,
        count("calls WHERE reason IS NULL")?,
        count("calls WHERE reason IS NOT NULL")?,
    ])
}
