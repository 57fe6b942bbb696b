//! A private folder that lives as long as one replica, for its secrets and its socket.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use funi_watchdog::janitor::{Assignment, Chore, Janitor};
use tempfile::TempDir;

pub(super) struct Scratch {
    // Not in the state folder, whose path may be too long for a socket.
    folder: TempDir,
    _assignment: Assignment,
}

impl Scratch {
    pub(super) fn create(janitor: &Arc<Janitor>, secrets: &BTreeMap<String, Vec<u8>>) -> io::Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("funi-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let scratch =
            Self { _assignment: janitor.assign(Chore::RemoveFolder(folder.path().to_owned())), folder };
        fs_err::create_dir(scratch.secrets())?;
        for (key, value) in secrets {
            fs_err::write(scratch.secrets().join(key), value)?;
        }
        Ok(scratch)
    }

    pub(super) fn secrets(&self) -> PathBuf {
        self.folder.path().join("secrets")
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }
}
