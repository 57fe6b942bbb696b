//! The paths whose changes require a package to be loaded again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::paths::{SECRETS_FOLDER, is_manifest};

/// The files and folders that a package depends on. All paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Watch {
    /// The existing folders to watch, not recursively. They cover all of `files`, including those
    /// that do not exist yet.
    pub folders: BTreeSet<PathBuf>,
    /// Every file that was looked for, whether or not it existed.
    pub files: BTreeSet<PathBuf>,
}

impl Watch {
    /// Whether a change to this path, reported for one of `folders`, may change the package.
    pub fn concerns(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_secret = path.parent().is_some_and(|folder| folder.ends_with(SECRETS_FOLDER));
        let is_new = !name.starts_with('.') && (is_secret || is_manifest(path) || path.is_dir());
        let leads_to_file =
            self.files.range(path.to_owned()..).next().is_some_and(|file| file.starts_with(path));
        is_new
            || leads_to_file
            || name == ".krmignore"
            || name == funi_kpt::krm::KPTFILE
            || self.folders.contains(path)
    }
}
