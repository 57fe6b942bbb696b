//! A package as it was read from disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use funi_yaml::{Node, SourceId};
use rayon::prelude::*;

use crate::krm::source_file::{File, is_built_catalog, open, read_opened};
use crate::krm::{Error, Resource, missing_identity, walk};

pub struct Package {
    pub root: PathBuf,
    /// The YAML and JSON files, in lexical order.
    pub files: Vec<Arc<File>>,
    /// The folders below the root that hold a Kptfile, with parents before their children.
    pub subpackages: Vec<Arc<str>>,
    /// The folders whose files were read.
    pub folders: Vec<PathBuf>,
    pub warnings: Vec<String>,
    pub resources: Vec<Resource>,
}

impl Package {
    /// Reads the folder `root` with its subpackages. If `root` is a file, only that file is read.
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

    /// Finds a file by its path relative to the root.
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
    for value in Resource::all_in(file, package) {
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
