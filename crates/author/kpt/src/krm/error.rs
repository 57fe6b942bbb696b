//! Errors in reading or writing a package.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{path}:{line}:{column}: {message}")]
    At { path: String, line: usize, column: usize, message: String },
    #[error("{path}: {reason}")]
    File { path: String, reason: String },
}

impl Error {
    pub(crate) fn io<'a>(action: &'static str, path: &'a Path) -> impl FnOnce(io::Error) -> Self + 'a {
        move |cause| Self::Io { action, path: path.into(), cause }
    }

    pub(crate) fn file(path: &str, reason: impl Into<String>) -> Self {
        Self::File { path: path.into(), reason: reason.into() }
    }

    pub fn at(path: &str, text: &str, span: funi_yaml::Span, message: impl Into<String>) -> Self {
        let (line, column) = span.line_column(text);
        Self::At { path: path.into(), line, column, message: message.into() }
    }
}
