//! What is slow to make and can be made again: installed dependencies, pulled templates, and logs of builds.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::{Duration, SystemTime};

use funi_host::janitor::{Assignment, Chore, Janitor};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

/// Part of every path, so that a new layout never meets an old one.
const VERSION: &str = "v1";
const UNUSED_FOR: Duration = Duration::from_hours(24 * 30);
/// Longer than a new scratch folder waits for its lock.
const UNLOCKED_FOR: Duration = Duration::from_hours(1);
const POLL: Duration = Duration::from_millis(50);

/// A private folder of the cache, made if need be.
pub(crate) fn folder(name: &str) -> anyhow::Result<PathBuf> {
    Ok(funi_host::files::cache_folder(Path::new(VERSION).join(name))?)
}

pub(crate) fn key(parts: &serde_json::Value) -> String {
    hex::encode(&Sha256::digest(parts.to_string())[..12])
}

/// A folder that goes when it is dropped, or when this process is killed.
pub(crate) struct Scratch {
    folder: TempDir,
    _assignment: Option<Assignment>,
    _lock: File,
}

impl Scratch {
    pub(crate) fn new(janitor: Option<&Arc<Janitor>>) -> anyhow::Result<Self> {
        static SWEEP: Once = Once::new();
        let holder = folder("work")?;
        let folder = tempfile::Builder::new().prefix("").tempdir_in(&holder)?;
        let lock = fs_err::File::open(folder.path())?.into_file();
        lock.lock_shared()?;
        SWEEP.call_once(|| drop(std::thread::spawn(move || sweep(&holder))));
        let assignment = janitor.map(|janitor| janitor.assign(Chore::RemoveFolder(folder.path().into())));
        Ok(Self { folder, _assignment: assignment, _lock: lock })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// A finished entry, which nothing removes while this lives.
pub(crate) struct Lease {
    pub(crate) path: PathBuf,
    _lock: File,
}

/// The entry of this key. Of all processes that want it at once, one runs `make` on an empty folder.
pub(crate) async fn entry<Making: Future<Output = anyhow::Result<()>>>(
    kind: &str,
    key: &str,
    make: impl FnOnce(PathBuf) -> Making,
) -> anyhow::Result<Lease> {
    let holder = folder(kind)?;
    let (path, done) = (holder.join(key), holder.join(format!("{key}.done")));
    let lock = fs_err::File::create(holder.join(format!("{key}.lock")))?.into_file();
    loop {
        let is_done = done.exists() && path.exists();
        match if is_done { lock.try_lock_shared() } else { lock.try_lock() } {
            Ok(()) if is_done == (done.exists() && path.exists()) => {
                if !is_done {
                    remove(&path)?;
                    fs_err::create_dir(&path)?;
                    prune(&holder);
                    if let Err(error) = make(path.clone()).await {
                        let _ = remove(&path);
                        return Err(error);
                    }
                }
                fs_err::write(&done, "")?;
                lock.set_modified(SystemTime::now())?;
                lock.lock_shared()?;
                return Ok(Lease { path, _lock: lock });
            }
            Ok(()) => lock.unlock()?,
            Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL).await,
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
}

fn remove(entry: &Path) -> std::io::Result<()> {
    let unless_absent =
        |error: std::io::Error| (error.kind() == std::io::ErrorKind::NotFound).then_some(()).ok_or(error);
    fs_err::remove_file(entry.with_extension("done")).or_else(unless_absent)?;
    fs_err::remove_dir_all(entry).or_else(unless_absent)
}

/// Removes the entries that are long unused, finished or not.
fn prune(holder: &Path) {
    for entry in listed(holder).filter(|path| path.is_dir()) {
        if let Some(_lock) = abandoned(&entry.with_extension("lock"), UNUSED_FOR) {
            // What stays is tried again at the next install.
            let _ = remove(&entry);
        }
    }
}

/// Removes the scratch folders that a loss of power has left.
fn sweep(holder: &Path) {
    for folder in listed(holder) {
        if let Some(_lock) = abandoned(&folder, UNLOCKED_FOR) {
            let _ = std::fs::remove_dir_all(folder);
        }
    }
}

fn listed(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The lock on a file or folder that no process holds, and that is older than `age`.
fn abandoned(path: &Path, age: Duration) -> Option<File> {
    let file = File::open(path).ok()?;
    (file.metadata().ok()?.modified().ok()?.elapsed().ok()? > age && file.try_lock().is_ok()).then_some(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_old_and_not_held_is_removed() {
        for (tidy, ending) in [(prune as fn(&Path), "lock"), (sweep, "")] {
            let holder = tempfile::tempdir().unwrap();
            let entries = ["old", "held", "new"].map(|name| holder.path().join(name));
            let [old, held, _] = entries.each_ref().map(|entry| {
                std::fs::create_dir(entry).unwrap();
                let lock = entry.with_extension(ending);
                File::open(&lock).or_else(|_| File::create(&lock)).unwrap()
            });
            for lock in [&old, &held] {
                lock.set_modified(SystemTime::UNIX_EPOCH).unwrap();
            }
            held.lock_shared().unwrap();
            tidy(holder.path());
            assert_eq!(entries.map(|entry| entry.exists()), [false, true, true]);
        }
    }
}
