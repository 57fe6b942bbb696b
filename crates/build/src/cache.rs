//! What is slow to make and can be made again: installed dependencies, pulled templates, and logs of builds.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use funi_watchdog::janitor::{Assignment, Chore, Janitor};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

/// Part of every path, so that a new layout never meets an old one.
const VERSION: &str = "v1";
const UNUSED_FOR: Duration = Duration::from_hours(24 * 30);
const POLL: Duration = Duration::from_millis(50);

/// A private folder of the cache, made if need be.
pub(crate) fn folder(name: &str) -> anyhow::Result<PathBuf> {
    Ok(funi_files::cache_folder(Path::new(VERSION).join(name))?)
}

pub(crate) fn key(parts: &serde_json::Value) -> String {
    hex::encode(&Sha256::digest(parts.to_string())[..12])
}

/// A folder that goes when it is dropped, or when this process is killed.
pub(crate) struct Scratch {
    folder: TempDir,
    _assignment: Option<Assignment>,
}

impl Scratch {
    pub(crate) fn new(janitor: Option<&Arc<Janitor>>) -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new().prefix("").tempdir_in(folder("work")?)?;
        let assignment = janitor.map(|janitor| janitor.assign(Chore::RemoveFolder(folder.path().into())));
        Ok(Self { folder, _assignment: assignment })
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
                    make(path.clone()).await?;
                    prune(&holder);
                }
                fs_err::write(&done, "used")?;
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

fn prune(holder: &Path) {
    let files = holder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    for done in files.filter(|path| path.extension().is_some_and(|ending| ending == "done")) {
        let used = done.metadata().and_then(|file| file.modified());
        if used.is_ok_and(|used| used + UNUSED_FOR < SystemTime::now())
            && let Ok(lock) = File::open(done.with_extension("lock"))
            && lock.try_lock().is_ok()
        {
            // What stays is tried again after the next install.
            let _ = remove(&done.with_extension(""));
        }
    }
}
