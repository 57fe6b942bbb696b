//! Finds the templates that a package's Functions take from catalogs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use funi_catalog::copy::Origin;
use funi_catalog::{Catalog, Catalogs, builtin, range};
use funi_model::{Published, Source, Wanted};
use funi_yaml::Node;

#[derive(Default)]
pub(crate) struct Templates {
    pub catalogs: Arc<Catalogs>,
    pub allow_exec: bool,
    /// Each annotation that names catalogs, with its folder, in order.
    pub needs: indexmap::IndexSet<(String, PathBuf)>,
    /// The catalogs that the Kptfile of each folder names.
    pub by_folder: BTreeMap<PathBuf, Vec<Arc<Catalog>>>,
    /// The name of each entry that was found, by its folder in the cache.
    unpacked: BTreeMap<PathBuf, String>,
    /// The templates that `funi catalog get` has copied into the package.
    pub copies: Vec<(Origin, PathBuf, Vec<Source>)>,
}

impl Templates {
    pub(crate) fn new(catalogs: Catalogs, allow_exec: bool) -> Self {
        Self { catalogs: Arc::new(catalogs), allow_exec, ..Self::default() }
    }

    /// Returns the name to show in messages for a file of a catalog entry.
    pub(crate) fn name(&self, path: &Path) -> Option<String> {
        let (folder, name) = path.ancestors().find_map(|folder| self.unpacked.get_key_value(folder))?;
        Some(format!("{name}/{}", path.strip_prefix(folder).ok()?.display()))
    }

    /// Finds a template. A copy in the package takes precedence, and then the catalogs that are
    /// named nearest to the Function.
    pub(crate) fn find(&mut self, wanted: &Wanted) -> Result<Published> {
        let version = wanted.version.as_deref().filter(|version| *version != range::LATEST);
        for (origin, folder, sources) in self.copies.iter().filter(|(origin, ..)| origin.name == wanted.name)
        {
            if version.map(|it| range::newest(it, [origin.release.clone()])).transpose()? != Some(None) {
                return Ok(Published {
                    name: format!("{}@{}", origin.name, origin.release),
                    digest: origin.current_digest(folder).to_string(),
                    sources: sources.iter().cloned().map(Arc::new).collect(),
                    may_run_here: true,
                    is_copy: true,
                });
            }
        }
        let annotation = Node::from(wanted.catalogs.as_deref().unwrap_or_default());
        let mut first = self.catalogs.need(&annotation, &wanted.folder)?;
        first.extend(
            wanted.folder.ancestors().filter_map(|it: &Path| self.by_folder.get(it)).flatten().cloned(),
        );
        let (entry, _) = self.catalogs.entry(&first, &wanted.name, version)?;
        ensure!(entry.is_template(), "`{}` is a configuration function, and not a template", wanted.name);

        let (name, folder) = (entry.full_id(), self.catalogs.cache.unpack(&entry)?);
        self.unpacked.insert(folder.clone(), name.clone());
        let source = |file: &funi_catalog::File| {
            let (name, text) = (format!("{name}/{}", file.path), file.text().unwrap_or_default().into());
            Arc::new(Source { name, folder: folder.clone(), root: folder.clone(), text })
        };
        Ok(Published {
            sources: entry.files.iter().filter(|file| file.is_manifest()).map(source).collect(),
            name,
            digest: entry.digest.to_string(),
            may_run_here: self.allow_exec || builtin::contains(&entry),
            is_copy: false,
        })
    }
}
