//! A private folder that lives as long as one replica, for its secrets and its socket.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use funi_host::janitor::{Cleanup, Janitor, Registration};
use tempfile::TempDir;

pub(crate) struct Scratch {
    // It is not in the state folder, whose path may be too long for a socket's address.
    folder: TempDir,
    _registration: Registration,
}

impl Scratch {
    pub(crate) fn create(janitor: &Arc<Janitor>, secrets: &BTreeMap<String, Vec<u8>>) -> io::Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("funi-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let scratch =
            Self { _registration: janitor.register(Cleanup::RemoveFolder(folder.path().to_owned())), folder };
        fs_err::create_dir(scratch.secrets())?;
        // A container may run as any user. Outside the container, the folder above keeps other users out.
        fs_err::set_permissions(scratch.secrets(), Permissions::from_mode(0o755))?;
        scratch.write_secrets(secrets)?;
        Ok(scratch)
    }

    /// Makes the secrets' folder hold exactly these files. A running program sees each file's old or new value.
    pub(crate) fn write_secrets(&self, secrets: &BTreeMap<String, Vec<u8>>) -> io::Result<()> {
        for (key, value) in secrets {
            // A file that is created in the folder gets the label with which SELinux lets the container read it.
            let mut file = tempfile::NamedTempFile::new_in(self.secrets())?;
            file.write_all(value)?;
            file.as_file().set_permissions(Permissions::from_mode(0o444))?;
            file.persist(self.secrets().join(key))?;
        }
        for file in fs_err::read_dir(self.secrets())? {
            let file = file?;
            if !file.file_name().to_str().is_some_and(|key| secrets.contains_key(key)) {
                fs_err::remove_file(file.path())?;
            }
        }
        Ok(())
    }

    pub(super) fn secrets(&self) -> PathBuf {
        self.file("secrets")
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}
