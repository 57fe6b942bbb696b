//! A private folder that lives as long as one replica, for its secrets and its socket.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use funi_host::janitor::{Assignment, Chore, Janitor};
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
        // A container may run as any user. Outside it, the folder above keeps others out.
        fs_err::set_permissions(scratch.secrets(), Permissions::from_mode(0o755))?;
        for (key, value) in secrets {
            fs_err::write(scratch.secrets().join(key), value)?;
            fs_err::set_permissions(scratch.secrets().join(key), Permissions::from_mode(0o444))?;
        }
        Ok(scratch)
    }

    pub(super) fn secrets(&self) -> PathBuf {
        self.file("secrets")
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}
