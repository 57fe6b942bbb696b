//! Puts a tree on disk, where any user can read it.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use fs_err::os::unix::fs::symlink;

use super::{Entry, Files};

impl Files {
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        self.write_linking(folder, u64::MAX)
    }

    /// Makes `folder` hold just these files, and copies only those that it lacks. A copy has its source's time, so
    /// one that either side has changed is told by that. A file of more than `most` bytes becomes a link.
    pub(crate) fn mirror(mut self, folder: &Path, most: u64) -> anyhow::Result<()> {
        let stamp = |entry: &Entry| match entry {
            Entry::File { modified, size, is_executable, .. } => Some((*modified, *size, *is_executable)),
            _ => None,
        };
        let mut current = Vec::new();
        for (at, found) in Self::of_folder(folder, None)?.0.into_iter().rev() {
            let wanted = self.0.get(&at);
            if let Entry::Folder(path) = found {
                let holds_some =
                    || self.0.range(at.clone()..).next().is_some_and(|(next, _)| next.starts_with(&at));
                if !wanted.map_or_else(holds_some, |wanted| matches!(wanted, Entry::Folder(_))) {
                    fs_err::remove_dir_all(path)?;
                }
            } else if stamp(&found).is_some_and(|own| wanted.and_then(stamp) == Some(own)) {
                current.push(at);
            } else {
                fs_err::remove_file(folder.join(at))?;
            }
        }
        for at in current {
            self.0.remove(&at);
        }
        self.write_linking(folder, most)?;
        for (at, entry) in &self.0 {
            if let Some((modified, ..)) = stamp(entry).filter(|(_, size, _)| *size <= most) {
                fs_err::File::open(folder.join(at))?.file().set_modified(modified)?;
            }
        }
        Ok(())
    }

    fn write_linking(&self, folder: &Path, most: u64) -> io::Result<()> {
        let open = |path: &Path, mode| fs_err::set_permissions(path, Permissions::from_mode(mode));
        for (at, entry) in &self.0 {
            let path = folder.join(at);
            let holder =
                if matches!(entry, Entry::Folder(_)) { &path } else { path.parent().unwrap_or(folder) };
            if !holder.exists() {
                fs_err::create_dir_all(holder)?;
                holder
                    .ancestors()
                    .take_while(|made| *made != folder)
                    .try_for_each(|made| open(made, 0o755))?;
            }
            match entry {
                Entry::Folder(_) => {}
                Entry::Link(target) => symlink(target, &path)?,
                Entry::Text(text) => {
                    fs_err::write(&path, text.as_bytes()).and_then(|()| open(&path, 0o644))?;
                }
                Entry::File { source, size, .. } if *size > most => symlink(source, &path)?,
                Entry::File { source, is_executable, .. } => {
                    fs_err::copy(source, &path)?;
                    open(&path, if *is_executable { 0o755 } else { 0o644 })?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Names are few, so that files and folders take each other's places.
    fn scribble(folder: &Path, random: &mut fastrand::Rng) {
        for _ in 0..4 {
            let depth = random.usize(1..=3);
            let path =
                (0..depth).fold(folder.to_owned(), |path, _| path.join(random.char('a'..='c').to_string()));
            let _ = std::fs::remove_dir_all(&path).or_else(|_| std::fs::remove_file(&path));
            if random.bool() && std::fs::create_dir_all(path.parent().unwrap()).is_ok() {
                std::fs::write(&path, "x".repeat(random.usize(..8))).unwrap();
                let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(random.u64(..1 << 30));
                std::fs::File::open(path).unwrap().set_modified(time).unwrap();
            }
        }
    }

    #[test]
    fn a_mirror_equals_its_source_whatever_was_done_to_either() {
        let (source, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let list = |folder: &Path| Files::of_folder(folder, None).unwrap();
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            scribble(source.path(), &mut random);
            scribble(copy.path(), &mut random);
            list(source.path()).mirror(copy.path(), u64::MAX).unwrap();
            let (wanted, found) = (list(source.path()), list(copy.path()));
            assert!(wanted.paths().eq(found.paths()) && wanted.digest().unwrap() == found.digest().unwrap());
        }
    }
}
