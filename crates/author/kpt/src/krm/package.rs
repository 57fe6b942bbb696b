//! A package as it was read from disk.

use std::fs;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use funi_yaml::{Document, MAX_BYTES, Node, SourceId, Span};
use rayon::prelude::*;

use crate::krm::resource::{Origin, list_items};
use crate::krm::{Error, Resource, missing_identity, walk};

pub const KPTFILE: &str = "Kptfile";

/// A file's size and time of change, by which a later change shows.
pub(crate) type Stamp = (u64, Option<SystemTime>);

pub(crate) fn stamp(metadata: &fs::Metadata) -> Stamp {
    (metadata.len(), metadata.modified().ok())
}

#[derive(Debug)]
pub struct File {
    /// From the root package.
    pub path: String,
    pub text: Arc<String>,
    pub(crate) documents: Vec<Document>,
    pub(crate) stamp: Option<Stamp>,
}

impl File {
    /// Reads the file at `location`, which messages call `path`.
    pub fn read(location: &Path, path: &str, source: SourceId) -> Result<Self, Error> {
        let (bytes, stamp) = read_bytes(location)?;
        Ok(Self { stamp: Some(stamp), ..Self::parse(path, bytes, source)? })
    }

    pub fn parse(path: &str, bytes: Vec<u8>, source: SourceId) -> Result<Self, Error> {
        let text = Arc::new(decode(path, bytes)?);
        let documents = match Document::read_all(&text, source) {
            Ok(documents) => documents,
            // Many tools allow comments in their JSON.
            Err(_) if is_json(path) && !text.contains("\"apiVersion\"") => Vec::new(),
            Err(error) => return Err(Error::at(path, &text, error.span, error.to_string())),
        };
        Ok(Self { path: path.into(), text, documents, stamp: None })
    }

    pub fn error(&self, span: Span, message: impl Into<String>) -> Error {
        Error::at(&self.path, &self.text, span, message)
    }

    /// The one resource that the file must hold.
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

    /// Each document, or the items of one that is a list, be they resources or not.
    pub(crate) fn values(file: &Arc<Self>, package: &Arc<str>) -> impl Iterator<Item = Resource> {
        let roots =
            file.documents.iter().enumerate().filter_map(|(index, document)| Some((index, document.root()?)));
        roots.flat_map(move |(document, root)| {
            let items = list_items(root);
            items.unwrap_or(std::slice::from_ref(root)).iter().map(move |node| Resource {
                origin: Some(Origin { file: Arc::clone(file), document, in_list: items.is_some() }),
                ..Resource::new(node.clone(), Arc::clone(package))
            })
        })
    }
}

pub(crate) fn has_extension(path: &str, wanted: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| extension.eq_ignore_ascii_case(wanted))
}

pub(crate) fn is_json(path: &str) -> bool {
    has_extension(path, "json")
}

fn open(location: &Path) -> Result<fs::File, Error> {
    fs::File::open(location).map_err(Error::io("read", location))
}

pub(crate) fn read_bytes(location: &Path) -> Result<(Vec<u8>, Stamp), Error> {
    read_opened(open(location)?, location)
}

fn read_opened(file: fs::File, location: &Path) -> Result<(Vec<u8>, Stamp), Error> {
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

/// Whether a file is a catalog that `funi catalog build` wrote. That is no part of a package: a function that touched
/// it would change its digest, and it may be far larger than all the rest.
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

pub struct Package {
    pub root: PathBuf,
    /// The YAML and JSON files, in lexical order.
    pub files: Vec<Arc<File>>,
    /// The folders below the root that hold a Kptfile, each before those below it.
    pub subpackages: Vec<Arc<str>>,
    /// The folders whose files were read.
    pub folders: Vec<PathBuf>,
    pub warnings: Vec<String>,
    pub resources: Vec<Resource>,
}

impl Package {
    /// Reads the folder `root` with its subpackages.
    pub fn read(root: &Path) -> Result<Self, Error> {
        let root = root.canonicalize().map_err(Error::io("read", root))?;
        match (root.is_file(), root.parent(), root.file_name()) {
            (true, Some(folder), Some(name)) => {
                let files = vec![(name.to_string_lossy().into(), "".into())];
                Self::from_listing(folder.into(), walk::Listing { files, ..walk::Listing::default() })
            }
            _ => Self::from_listing(root.clone(), walk::list(&root)?),
        }
    }

    fn from_listing(root: PathBuf, listing: walk::Listing) -> Result<Self, Error> {
        let read = |(id, (path, package)): (usize, &(String, Arc<str>))| {
            let source = SourceId(id.try_into().unwrap_or(0));
            let location = root.join(path);
            let opened = open(&location)?;
            if is_built_catalog(&opened) {
                return Ok(None);
            }
            let (bytes, stamp) = read_opened(opened, &location)?;
            let file = Arc::new(File { stamp: Some(stamp), ..File::parse(path, bytes, source)? });
            let (resources, warnings) = resources_of(&file, package);
            Ok(Some((file, resources, warnings)))
        };
        let read: Vec<Result<_, Error>> =
            listing.files.par_iter().with_min_len(8).enumerate().map(read).collect();
        let walk::Listing { subpackages, folders, warnings, .. } = listing;
        let mut package =
            Self { root, files: Vec::new(), subpackages, folders, warnings, resources: Vec::new() };
        for result in read {
            let Some((file, resources, warnings)) = result? else { continue };
            package.files.push(file);
            package.resources.extend(resources);
            package.warnings.extend(warnings);
        }
        Ok(package)
    }

    /// The file with this path from the root.
    pub fn file(&self, path: &str) -> Option<&Arc<File>> {
        let found = self.files.binary_search_by(|file| file.path.split('/').cmp(path.split('/')));
        found.ok().map(|index| &self.files[index])
    }
}

fn looks_like_resource(node: &Node) -> bool {
    ["apiVersion", "kind", "metadata"].iter().filter(|key| node.get(key).is_some()).count() > 1
}

fn resources_of(file: &Arc<File>, package: &Arc<str>) -> (Vec<Resource>, Vec<String>) {
    let path: Arc<str> = file.path[package.len()..].trim_start_matches('/').into();
    let (mut resources, mut warnings) = (Vec::new(), Vec::new());
    for value in File::values(file, package) {
        match missing_identity(&value.node, &path) {
            None => resources.push(Resource {
                path: Some(Arc::clone(&path)),
                index: Some(resources.len()),
                ..value
            }),
            Some(field) if warnings.is_empty() && looks_like_resource(&value.node) => {
                let message =
                    format!("this document lacks `{field}`, so it is no resource and is left alone");
                warnings.push(file.error(value.node.span(), message).to_string());
            }
            Some(_) => {}
        }
    }
    (resources, warnings)
}
