//! Writes changes without ever leaving a partial file: every new file is staged and synced before
//! the first is renamed into place.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tempfile::TempPath;

use crate::krm::files::PRIVATE_FOLDERS;
use crate::krm::source_file::stamp;
use crate::krm::{Change, Error, parent_of};

/// Up to this many files, syncing each one is faster than syncing the whole file system.
const FEW_FILES: usize = 16;
const RENAMING_THREADS: usize = 12;

/// Applies `changes` under `root`, which is created if it is missing. If staging fails, nothing is
/// changed.
pub fn commit(root: &Path, changes: &[Change]) -> Result<(), Error> {
    let mut made = NewFolders(Vec::new());
    made.ensure(root)?;
    for folder in
        changes.iter().filter(|it| it.old.is_none()).map(|it| parent_of(&it.path)).collect::<BTreeSet<_>>()
    {
        made.ensure_below(root, folder)?;
    }
    let new_mode = mode_of_new_files(root, changes);
    let sync_each = changes.len() <= FEW_FILES || cfg!(not(target_os = "linux"));
    let staged: Vec<_> = changes
        .par_iter()
        .map(|change| stage(root, change, new_mode, sync_each))
        .collect::<Result<_, _>>()?;
    #[cfg(target_os = "linux")]
    if !sync_each {
        let sync = |folder| Ok(nix::unistd::syncfs(&folder)?);
        fs::File::open(root).and_then(sync).map_err(Error::io("sync", root))?;
    }
    made.0.clear();

    let moves = staged.into_iter().zip(changes);
    move_into_place(moves.filter_map(|(staged, change)| Some((staged?, root.join(&change.path)))).collect())?;
    // Files are deleted last, so that a resource that moves is always in at least one file.
    changes.iter().filter(|change| change.new.is_none()).try_for_each(|change| {
        let target = root.join(&change.path);
        fs::remove_file(&target).map_err(Error::io("remove", &target))
    })
}

/// Renames the staged files. A rename mostly waits for the disk to free the old blocks, so it helps
/// to use more threads than cores.
fn move_into_place(mut moves: Vec<(TempPath, PathBuf)>) -> Result<(), Error> {
    let apply = |moves: Vec<(TempPath, PathBuf)>| {
        moves.into_iter().try_for_each(|(staged, target)| {
            staged.persist(&target).map_err(|failure| Error::io("replace", &target)(failure.error))
        })
    };
    let share = moves.len().div_ceil(RENAMING_THREADS).max(FEW_FILES);
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        while moves.len() > share {
            let some = moves.split_off(moves.len() - share);
            threads.push(scope.spawn(move || apply(some)));
        }
        apply(moves)?;
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Returns the mode for new files. It is private if any changed file is, because a resource may
/// have moved out of that file.
fn mode_of_new_files(root: &Path, changes: &[Change]) -> u32 {
    let is_private = |change: &Change| {
        change.old.is_some()
            && fs::metadata(root.join(&change.path)).is_ok_and(|file| file.mode() & 0o004 == 0)
    };
    if changes.iter().any(|change| change.old.is_none()) && changes.iter().any(is_private) {
        0o600
    } else {
        0o666
    }
}

fn stage(root: &Path, change: &Change, new_mode: u32, sync: bool) -> Result<Option<TempPath>, Error> {
    let target = root.join(&change.path);
    let current = fs::symlink_metadata(&target).ok();
    if current.as_ref().map(stamp) != change.old.as_ref().and_then(|old| old.stamp) {
        let reason = match change.old {
            Some(_) => "this file changed while the functions ran; run them again",
            None => "a resource would replace this, which is ignored or is no file of resources",
        };
        return Err(Error::file(&change.path, reason));
    }
    let Some(text) = &change.new else { return Ok(None) };
    let write = || -> io::Result<TempPath> {
        let mode = current.as_ref().map_or(new_mode, |current| current.mode() & 0o7777);
        let mut builder = tempfile::Builder::new();
        builder.prefix(".funi-").suffix(".tmp").permissions(Permissions::from_mode(mode));
        let (mut file, staged) = builder.tempfile_in(target.parent().unwrap_or(root))?.into_parts();
        if let Some(current) = &current {
            let created = file.metadata()?;
            if (created.uid(), created.gid()) != (current.uid(), current.gid()) {
                // Only root can change a file's owner. For other users this fails and they become
                // the owner, as with any editor.
                _ = fchown(&file, Some(current.uid()), Some(current.gid()));
            }
            if created.mode() != current.mode() {
                file.set_permissions(current.permissions())?;
            }
        }
        file.write_all(text.as_bytes())?;
        if sync {
            file.sync_data()?;
        }
        Ok(staged)
    };
    write().map(Some).map_err(Error::io("write", &target))
}

/// The folders created so far. They are removed on drop unless the list is cleared.
struct NewFolders(Vec<PathBuf>);

impl NewFolders {
    fn ensure(&mut self, folder: &Path) -> Result<(), Error> {
        let missing: Vec<_> =
            folder.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.exists()).collect();
        for folder in missing.into_iter().rev() {
            fs::create_dir(folder).map_err(Error::io("create", folder))?;
            self.0.push(folder.into());
        }
        Ok(())
    }

    fn ensure_below(&mut self, root: &Path, relative: &str) -> Result<(), Error> {
        let mut folder = root.to_owned();
        for name in relative.split_terminator('/') {
            folder.push(name);
            if folder.is_symlink() || PRIVATE_FOLDERS.contains(&name) {
                return Err(Error::file(relative, format!("resources cannot be written through `{name}`")));
            }
        }
        self.ensure(&folder)
    }
}

impl Drop for NewFolders {
    fn drop(&mut self) {
        for folder in self.0.iter().rev() {
            _ = fs::remove_dir(folder);
        }
    }
}
