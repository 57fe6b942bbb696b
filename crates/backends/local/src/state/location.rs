//! Finds a package's state folder from the package's path.
//!
//! The folder is named after the package's real path. A package that is reached through a symbolic link, such as
//! `current`, also gets a link to that folder, named after the path as it was given. So the state stays with `current`
//! when that is pointed at a new release.

use std::path::{Component, Path, PathBuf};

use funi_host::files::{create_private, user_folder};
use sha2::{Digest, Sha256};

use super::error::StateError;
use super::stranded;

pub(super) fn root() -> Result<PathBuf, StateError> {
    user_folder("XDG_STATE_HOME", ".local/state").map_err(|_| StateError::NoHome)
}

/// The working directory as the shell reached it, with its symbolic links. The kernel knows only the real path.
pub fn logical_working_directory() -> std::io::Result<PathBuf> {
    let real = std::env::current_dir()?;
    let is_here = |path: &PathBuf| path.is_absolute() && path.canonicalize().is_ok_and(|found| found == real);
    Ok(std::env::var_os("PWD").map(PathBuf::from).filter(is_here).unwrap_or(real))
}

/// Where a package keeps its state unless `--state` names another folder.
#[derive(Clone, Debug)]
pub struct StateLocation {
    pub folder: PathBuf,
    /// The package's absolute paths, with their symbolic links.
    pub(super) package: Vec<PathBuf>,
}

impl StateLocation {
    /// `paths` are relative to `working_directory`, and `-` stands for that directory.
    pub fn of_package(paths: &[PathBuf], working_directory: &Path) -> Result<Self, StateError> {
        let (mut given, mut real) = (Vec::new(), Vec::new());
        for path in paths {
            let path = if path == Path::new("-") {
                working_directory.to_owned()
            } else {
                working_directory.join(path)
            };
            real.push(fs_err::canonicalize(&path)?);
            given.push(without_dots(&path)?);
        }
        let (root, link, target) = (root()?, folder_name(&mut given), folder_name(&mut real));
        if link != target
            && root.join(&link).symlink_metadata().is_err()
            && !has_moved_on(&root.join(&target), &real)
        {
            create_private(&root)?;
            // Another process may be creating the same link. The folder's lock then decides between the two.
            if let Err(error) = fs_err::os::unix::fs::symlink(&target, root.join(&link))
                && error.kind() != std::io::ErrorKind::AlreadyExists
            {
                return Err(error.into());
            }
        }
        let name = std::fs::read_link(root.join(&link)).unwrap_or(link);
        Ok(Self { folder: root.join(name), package: given })
    }
}

/// Whether the folder's last user is a link that now leads to other files than `real`. A new link to that release must
/// not get its state.
fn has_moved_on(folder: &Path, real: &[PathBuf]) -> bool {
    let leads_elsewhere = |path: &PathBuf| path.canonicalize().is_ok_and(|found| !real.contains(&found));
    stranded::last_package(folder).iter().any(leads_elsewhere)
}

/// Removes each `.` and `..`. The parent of a symbolic link is that of its target, so a link before `..` is resolved.
fn without_dots(path: &Path) -> std::io::Result<PathBuf> {
    let mut clean = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            if clean.is_symlink() {
                clean = fs_err::canonicalize(&clean)?;
            }
            clean.pop();
        } else {
            clean.push(component);
        }
    }
    Ok(clean)
}

/// Released state folders have these names, so the formula must never change.
fn folder_name(paths: &mut [PathBuf]) -> PathBuf {
    paths.sort();
    let mut digest = Sha256::new();
    for path in &*paths {
        digest.update(path.as_os_str().as_encoded_bytes());
        digest.update([0]);
    }
    let name = paths.first().and_then(|path| path.file_name()).unwrap_or_default().to_string_lossy();
    let name: String = name.chars().take(40).collect();
    format!("{name}-{}", hex::encode(&digest.finalize()[..6])).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_keeps_its_released_name() {
        assert_eq!(folder_name(&mut ["/srv/shop".into()]), Path::new("shop-73d7528d3119"));
    }
}
