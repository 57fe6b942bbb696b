//! Lists the files of a registry that may be published: those that are neither hidden nor excluded
//! by its `.gitignore` files.

use std::collections::HashMap;
use std::fs::FileType;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::{DirEntry, WalkBuilder};

use super::manifest::Problem;
use crate::entry::is_plain_path;
use crate::layout::PUBLISHERS;

/// Folders that tools generate next to source code.
const GENERATED_FOLDERS: [&str; 2] = ["node_modules", "__pycache__"];

pub(super) struct Tree {
    pub root: PathBuf,
    /// The contents of each folder, sorted by name.
    folders: HashMap<PathBuf, Vec<(String, FileType)>>,
}

fn is_wanted(item: &DirEntry) -> bool {
    let name = item.file_name().to_string_lossy();
    let is_ignored = name.starts_with('.') || name.ends_with('~') || GENERATED_FOLDERS.contains(&&*name);
    if item.depth() == 1 { name == PUBLISHERS } else { !is_ignored }
}

impl Tree {
    pub(super) fn read(root: &Path) -> Result<Self> {
        // Ignore rules from outside the registry are not used, because two checkouts could then
        // build different catalogs.
        let mut walk = WalkBuilder::new(root);
        walk.standard_filters(false).git_ignore(true).require_git(false).filter_entry(is_wanted);
        let mut folders: HashMap<_, Vec<_>> = HashMap::new();
        for item in walk.sort_by_file_name(Ord::cmp).build() {
            let item = item?;
            if let (Some(folder), Some(kind)) = (item.path().strip_prefix(root)?.parent(), item.file_type()) {
                let name = item.file_name().to_string_lossy().into();
                folders.entry(folder.to_owned()).or_default().push((name, kind));
            }
        }
        Ok(Self { root: root.into(), folders })
    }

    /// Lists the files and subfolders of a folder, and reports a problem for anything that cannot
    /// be published.
    pub(super) fn list(&self, folder: &str, problems: &mut Vec<Problem>) -> Vec<(String, FileType)> {
        let mut listed = self.folders.get(Path::new(folder)).cloned().unwrap_or_default();
        listed.retain(|(name, kind)| {
            let refusal = match () {
                () if !kind.is_dir() && !kind.is_file() => {
                    "a symbolic link or special file cannot be published"
                }
                () if !is_plain_path(name) || name.contains('\u{fffd}') => "this name cannot be published",
                () => return true,
            };
            problems.push(Problem::error(Path::new(folder).join(name).to_string_lossy(), refusal));
            false
        });
        listed
    }

    pub(super) fn holds_yaml(&self, folder: &str) -> bool {
        self.list(folder, &mut Vec::new()).iter().any(|(name, kind)| {
            yaml_stem(name).is_some() || kind.is_dir() && self.holds_yaml(&format!("{folder}/{name}"))
        })
    }
}

pub(super) fn yaml_stem(name: &str) -> Option<&str> {
    name.strip_suffix(".yaml").or(name.strip_suffix(".yml"))
}
