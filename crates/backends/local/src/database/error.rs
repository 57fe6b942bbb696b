//! Why the database cannot be used. Callers of async functions see these messages, so they name no path.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum DatabaseError {
    #[error("the disk is full")]
    Full,
    #[error(
        "funi.db was deleted or replaced while funi was running; restart funi, after restoring a backup if you have one"
    )]
    Replaced,
    #[error("funi.db is damaged; stop funi and move the file away, then restore a backup or start empty")]
    Damaged,
    #[error(
        "it is empty, although this state folder has been used; restore a backup, or delete the file to start empty"
    )]
    Emptied,
    #[error("its format, version {0}, is that of a newer funi")]
    TooNew(u32),
    #[error("the database has closed")]
    Closed,
    #[error("{0}")]
    Other(String),
}

impl From<&rusqlite::Error> for DatabaseError {
    fn from(error: &rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DiskFull) => Self::Full,
            Some(rusqlite::ErrorCode::DatabaseCorrupt | rusqlite::ErrorCode::NotADatabase) => Self::Damaged,
            _ => Self::Other(error.to_string()),
        }
    }
}

impl From<rusqlite::Error> for DatabaseError {
    fn from(error: rusqlite::Error) -> Self {
        Self::from(&error)
    }
}

impl From<std::io::Error> for DatabaseError {
    fn from(error: std::io::Error) -> Self {
        Self::Other(error.to_string())
    }
}
