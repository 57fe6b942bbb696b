//! One YAML or JSON file of a package, with its text and its parsed documents.

use std::fs;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use funi_yaml::{Document, MAX_BYTES, Node, SourceId, Span};

use crate::krm::{Error, missing_identity};

pub const KPTFILE: &str = "Kptfile";

/// A file's size and modification time, used to detect that it changed after it was read.
pub(crate) type Stamp = (u64, Option<SystemTime>);

pub(crate) fn stamp(metadata: &fs::Metadata) -> Stamp {
    (metadata.len(), metadata.modified().ok())
}

#[derive(Debug)]
pub struct File {
    /// The file's path, relative to the root package.
    pub path: String,
    pub text: Arc<String>,
    pub(crate) documents: Vec<Document>,
    pub(crate) stamp: Option<Stamp>,
}

impl File {
    /// Reads the file at `location`. `path` is its name in messages.
    pub fn read(location: &Path, path: &str, source: SourceId) -> Result<Self, Error> {
        let (bytes, stamp) = read_bytes(location)?;
        Ok(Self { stamp: Some(stamp), ..Self::parse(path, bytes, source)? })
    }

    pub fn parse(path: &str, bytes: Vec<u8>, source: SourceId) -> Result<Self, Error> {
        let text = Arc::new(decode(path, bytes)?);
        let documents = match Document::read_all(&text, source) {
            Ok(documents) => documents,
            // Many tools allow comments in their JSON files, so invalid JSON is an error only if it
            // looks like a resource.
            Err(_) if is_json(path) && !text.contains("\"apiVersion\"") => Vec::new(),
            Err(error) => return Err(Error::at(path, &text, error.span, error.to_string())),
        };
        Ok(Self { path: path.into(), text, documents, stamp: None })
    }

    pub fn error(&self, span: Span, message: impl Into<String>) -> Error {
        Error::at(&self.path, &self.text, span, message)
    }

    /// Returns the file's resource, and fails unless it has exactly one.
    pub fn only_resource(&self) -> Result<&Node, Error> {
        let mut roots = self.documents.iter().filter_map(Document::root);
        let first = roots
            .next()
            .ok_or_else(|| Error::file(&self.path, "expected a resource, but the file is empty"))?;
        if let Some(second) = roots.next() {
            return Err(self.error(second.span(), "expected one resource, but here starts another"));
        }
        match missing_identity(first, &self.path) {
            Some(field) => Err(self.error(first.span(), format!("this resource lacks `{field}`"))),
            None => Ok(first),
        }
    }
}

pub(crate) fn has_extension(path: &str, wanted: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| extension.eq_ignore_ascii_case(wanted))
}

pub(crate) fn is_json(path: &str) -> bool {
    has_extension(path, "json")
}

pub(crate) fn open(location: &Path) -> Result<fs::File, Error> {
    fs::File::open(location).map_err(Error::io("read", location))
}

pub(crate) fn read_bytes(location: &Path) -> Result<(Vec<u8>, Stamp), Error> {
    read_opened(open(location)?, location)
}

pub(crate) fn read_opened(file: fs::File, location: &Path) -> Result<(Vec<u8>, Stamp), Error> {
    let read = || {
        let metadata = file.metadata()?;
        let too_large = || std::io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20));
        let size =
            usize::try_from(metadata.len()).ok().filter(|size| *size <= MAX_BYTES).ok_or_else(too_large)?;
        let mut bytes = Vec::with_capacity(size + 1);
        file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Ok((bytes, stamp(&metadata)))
    };
    read().map_err(Error::io("read", location))
}

/// Whether a file is a catalog written by `funi catalog build`. Packages skip such files, because
/// editing one would change its digest, and it may be far larger than the rest of the package.
pub fn is_built_catalog(file: &fs::File) -> bool {
    let mut head = [0; 256];
    let head =
        file.read_at(&mut head, 0).map(|length| String::from_utf8_lossy(&head[..length])).unwrap_or_default();
    head.contains("\nkind: KRMFunctionCatalog") && head.contains("funi.dev/format:")
}

pub(crate) fn decode(path: &str, bytes: Vec<u8>) -> Result<String, Error> {
    String::from_utf8(bytes).map_err(|error| {
        let before = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = before.split(|byte| *byte == b'\n').count();
        Error::file(&format!("{path}:{line}"), "this is not UTF-8 text; save the file as UTF-8")
    })
}
