//! Why a state folder cannot be used.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("another `funi up` is using the state folder {}; stop it, or pass --state with another folder", .0.display())]
    InUse(PathBuf),
    #[error("there is no home folder to keep state in; set XDG_STATE_HOME or pass --state")]
    NoHome,
    #[error("cannot use the state folder: {0}")]
    Io(#[from] io::Error),
}
