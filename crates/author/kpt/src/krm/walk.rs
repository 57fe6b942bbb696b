//! Finds the files of a package and of its subpackages.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::krm::files::PRIVATE_FOLDERS;
use crate::krm::source_file::has_extension;
use crate::krm::{Error, KPTFILE};

#[derive(Default)]
pub(crate) struct Listing {
    /// The path of each file and of its package, relative to the root and in lexical order.
    pub(crate) files: Vec<(String, Arc<str>)>,
    pub(crate) subpackages: Vec<Arc<str>>,
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) warnings: Vec<String>,
}

struct Owner {
    package: Arc<str>,
    ignored: Gitignore,
}

fn is_resource_file(name: &str) -> bool {
    name == KPTFILE || ["yaml", "yml", "json"].iter().any(|extension| has_extension(name, extension))
}

pub(crate) fn list(root: &Path) -> Result<Listing, Error> {
    let mut listing = Listing::default();
    listing.folder(root, "", None, false)?;
    Ok(listing)
}

impl Listing {
    /// Lists a folder recursively. Ignored folders are searched too, because `.krmignore` cannot
    /// hide a subpackage.
    fn folder(
        &mut self,
        folder: &Path,
        relative: &str,
        owner: Option<&Owner>,
        ignored: bool,
    ) -> Result<(), Error> {
        let entries = fs::read_dir(folder).and_then(|entries| {
            entries.map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?)))).collect()
        });
        let mut entries: Vec<_> = match entries {
            Err(_) if ignored => return Ok(()),
            entries => entries.map_err(Error::io("read", folder))?,
        };
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let has = |wanted: &str| entries.iter().any(|(name, kind)| name == wanted && kind.is_file());
        let own;
        let (owner, ignored) = match owner {
            Some(owner) if !has(KPTFILE) => (owner, ignored),
            _ => {
                let ignored = if has(".krmignore") { read_ignore_file(folder)? } else { Gitignore::empty() };
                own = Owner { package: relative.into(), ignored };
                self.subpackages.extend(owner.map(|_| Arc::clone(&own.package)));
                (&own, false)
            }
        };
        self.folders.extend((!ignored).then(|| folder.to_owned()));

        for (name, kind) in &entries {
            let text = name.to_string_lossy();
            if !(kind.is_dir() || kind.is_symlink() || is_resource_file(&text))
                || PRIVATE_FOLDERS.contains(&&*text)
            {
                continue;
            }
            let path = if relative.is_empty() { text.to_string() } else { format!("{relative}/{text}") };
            let in_package = path[owner.package.len()..].trim_start_matches('/');
            let ignored =
                ignored || text != KPTFILE && owner.ignored.matched(in_package, kind.is_dir()).is_ignore();
            if kind.is_dir() {
                self.folder(&folder.join(name), &path, Some(owner), ignored)?;
            } else if !ignored && kind.is_file() {
                self.files.push((path, Arc::clone(&owner.package)));
            } else if !ignored && (is_resource_file(&text) || folder.join(name).is_dir()) {
                self.warnings.push(format!("{path} is left alone, because it is a link or a special file"));
            }
        }
        Ok(())
    }
}

/// Reads the `.krmignore` of a folder. Its patterns match paths relative to that folder.
pub fn read_ignore_file(folder: &Path) -> Result<Gitignore, Error> {
    let path = folder.join(".krmignore");
    let text = fs::read_to_string(&path).map_err(Error::io("read", &path))?;
    let to_error = |error: ignore::Error| Error::file(&path.to_string_lossy(), error.to_string());
    let mut builder = GitignoreBuilder::new(".");
    for line in text.trim_start_matches('\u{feff}').split(['\r', '\n']) {
        builder.add_line(None, line).map_err(to_error)?;
    }
    builder.build().map_err(to_error)
}
