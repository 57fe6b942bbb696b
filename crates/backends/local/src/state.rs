//! The private folder where one `funi up` keeps what it needs.

use std::fs::{Permissions, TryLockError};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use funi_host::files::{create_private, write_whole};
use sha2::{Digest, Sha256};

const PASSWORD_FILE: &str = "basic-auth-password";
/// A child that was being started as its parent was killed holds the lock until it has loaded its program.
const LOCK_LAG: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("another `funi up` is using the state folder {}; stop it, or pass --state with another folder", .0.display())]
    InUse(PathBuf),
    #[error("there is no home folder to keep state in; set XDG_STATE_HOME or pass --state")]
    Homeless,
    #[error("cannot use the state folder: {0}")]
    Io(#[from] io::Error),
}

/// Locked for as long as this value lives.
#[derive(Debug)]
pub struct StateFolder {
    path: PathBuf,
    _lock: fs_err::File,
}

impl StateFolder {
    /// The folder that holds one folder for each package.
    pub fn root() -> Result<PathBuf, StateError> {
        funi_host::files::user_folder("XDG_STATE_HOME", ".local/state").map_err(|_| StateError::Homeless)
    }

    /// Where the package at these paths keeps its state, unless it is told otherwise.
    pub fn default_path(package: &[PathBuf]) -> Result<PathBuf, StateError> {
        let mut paths = Vec::new();
        for path in package {
            paths.push(if path == Path::new("-") {
                std::env::current_dir()?
            } else {
                fs_err::canonicalize(path)?
            });
        }
        paths.sort();
        let mut digest = Sha256::new();
        for path in &paths {
            digest.update(path.as_os_str().as_encoded_bytes());
            digest.update([0]);
        }
        let name = paths.first().and_then(|path| path.file_name()).unwrap_or_default().to_string_lossy();
        let name: String = name.chars().take(40).collect();
        Ok(Self::root()?.join(format!("{name}-{}", hex::encode(&digest.finalize()[..6]))))
    }

    pub fn open(path: &Path) -> Result<Self, StateError> {
        let path = std::path::absolute(path)?;
        create_private(&path)?;
        fs_err::set_permissions(&path, Permissions::from_mode(0o700))?;
        let lock = fs_err::File::create(path.join("lock"))?;
        let start = Instant::now();
        loop {
            match lock.file().try_lock() {
                Ok(()) => return Ok(Self { path, _lock: lock }),
                Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_LAG => {
                    std::thread::sleep(LOCK_LAG / 100);
                }
                Err(TryLockError::WouldBlock) => return Err(StateError::InUse(path)),
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn password_file(&self) -> PathBuf {
        self.path.join(PASSWORD_FILE)
    }

    /// The API's password, which is made on first use. A user may write another into its file.
    pub fn password(&self) -> Result<String, StateError> {
        if let Some(password) = read_password(&self.path) {
            return Ok(password);
        }
        let password = new_secret()?;
        write_whole(&self.password_file(), &password, 0o600)?;
        Ok(password)
    }

    /// Lets this user's other commands find the password of the gateway at `address`, for as long as the
    /// returned file is open.
    pub fn advertise(&self, address: SocketAddr) -> Result<std::fs::File, StateError> {
        let path = advertisement(address)?;
        create_private(path.parent().unwrap_or(&path))?;
        let mut file = std::fs::File::create(path)?;
        file.lock()?;
        file.write_all(self.path.as_os_str().as_encoded_bytes())?;
        Ok(file)
    }

    /// The password of this user's `funi up` at `address`. Once that has ended, whoever has the port is told
    /// nothing.
    pub fn advertised_password(address: SocketAddr) -> Option<String> {
        let file = std::fs::File::open(advertisement(address).ok()?).ok()?;
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)).then_some(())?;
        read_password(Path::new(&io::read_to_string(file).ok()?))
    }
}

pub(crate) fn new_secret() -> io::Result<String> {
    let mut random = [0; 20];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(random))
}

fn read_password(folder: &Path) -> Option<String> {
    let text = std::fs::read_to_string(folder.join(PASSWORD_FILE)).ok()?;
    Some(text.trim().to_owned()).filter(|password| !password.is_empty())
}

fn advertisement(address: SocketAddr) -> Result<PathBuf, StateError> {
    Ok(StateFolder::root()?.join("running").join(address.to_string()))
}
