//! Writes a tree of files to disk, readable by every user.

use std::collections::HashSet;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use fs_err::os::unix::fs::symlink;

use super::{Entry, Files};

impl Files {
    /// Makes `folder` hold exactly these files. `before` is the listing that was last mirrored
    /// there, and unchanged files are not copied again. Each copy gets its source's modification
    /// time, which reveals a copy that was modified since.
    pub(crate) fn mirror(&self, before: &Self, folder: &Path) -> anyhow::Result<()> {
        let outline = |entry: &Entry| match entry {
            Entry::File { stamp, is_executable, .. } => Some((stamp.modified?, stamp.size, *is_executable)),
            _ => None,
        };
        let mut current = HashSet::new();
        for (at, found) in Self::of_folder(folder, None)?.0.into_iter().rev() {
            let wanted = self.0.get(&at);
            if let Entry::Folder(path) = found {
                let holds_some =
                    || self.0.range(at.clone()..).next().is_some_and(|(next, _)| next.starts_with(&at));
                if !wanted.map_or_else(holds_some, |wanted| matches!(wanted, Entry::Folder(_))) {
                    fs_err::remove_dir_all(path)?;
                }
            } else if outline(&found).is_some_and(|own| wanted.and_then(outline) == Some(own))
                && wanted == before.0.get(&at)
            {
                current.insert(at);
            } else {
                fs_err::remove_file(folder.join(at))?;
            }
        }
        let lacking = self.filtered(|at| !current.contains(at));
        lacking.write(folder)?;
        for (at, entry) in &lacking.0 {
            if let Some((modified, ..)) = outline(entry) {
                fs_err::File::open(folder.join(at))?.file().set_modified(modified)?;
            }
        }
        Ok(())
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let open = |path: &Path, mode| fs_err::set_permissions(path, Permissions::from_mode(mode));
        for (at, entry) in &self.0 {
            let path = folder.join(at);
            let parent =
                if matches!(entry, Entry::Folder(_)) { &path } else { path.parent().unwrap_or(folder) };
            if !parent.exists() {
                fs_err::create_dir_all(parent)?;
                parent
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

    /// Makes random changes to a folder. Few names are used, so that files and folders often
    /// replace each other.
    fn change_randomly(folder: &Path, random: &mut fastrand::Rng) {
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
        let mut before = Files::default();
        for _ in 0..200 {
            change_randomly(source.path(), &mut random);
            change_randomly(copy.path(), &mut random);
            let wanted = list(source.path());
            wanted.mirror(&before, copy.path()).unwrap();
            let found = list(copy.path());
            assert!(wanted.paths().eq(found.paths()) && wanted.digest().unwrap() == found.digest().unwrap());
            before = wanted;
        }
    }

    #[test]
    fn a_file_is_told_from_another_of_its_time_and_size() {
        let (source, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let mut before = Files::default();
        for text in ["one", "two"] {
            let staged = source.path().join("staged");
            std::fs::write(&staged, text).unwrap();
            std::fs::File::open(&staged).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
            std::fs::rename(staged, source.path().join("a")).unwrap();
            let wanted = Files::of_folder(source.path(), None).unwrap();
            assert_ne!(wanted, before);
            wanted.mirror(&before, copy.path()).unwrap();
            assert_eq!(std::fs::read_to_string(copy.path().join("a")).unwrap(), text);
            before = wanted;
        }
    }
}
