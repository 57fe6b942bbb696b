//! Opens the catalogs that a package names, and finds the templates that its Functions take from them.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use funi_catalog::copy::{ORIGIN, Origin};
use funi_catalog::{Catalog, Catalogs, builtin, named_catalogs, range};
use funi_kpt::krm::KPTFILE;
use funi_model::{CATALOGS_ANNOTATION, Published, Severity, Source, Wanted};
use funi_yaml::{Node, SourceId};

use crate::disk::{Disk, read_file};

#[derive(Default)]
pub(crate) struct Templates {
    pub catalogs: Arc<Catalogs>,
    pub allow_exec: bool,
    /// Each annotation that names catalogs, with its folder, in order.
    pub needs: indexmap::IndexSet<(String, PathBuf)>,
    /// What the Kptfile of each folder names.
    by_folder: BTreeMap<PathBuf, Vec<Arc<Catalog>>>,
    /// The name of each entry that was found, by its folder in the cache.
    unpacked: BTreeMap<PathBuf, String>,
    /// What `funi catalog get` has put into the package.
    copies: Vec<(Origin, PathBuf, Vec<Source>)>,
}

impl Disk {
    /// Tells whether the user has granted all that the Kptfiles and Functions name. Nothing has run yet.
    pub(crate) fn open_catalogs<'a>(&mut self, sources: impl Iterator<Item = &'a Source>) -> bool {
        let kptfile = |folder: &PathBuf| {
            let path = self.confine(&folder.join(KPTFILE), folder).ok()?;
            self.source(&path, folder, read_file(&path).ok()?).ok()
        };
        let folders = self.watch.folders.iter().filter(|folder| folder.join(KPTFILE).is_file());
        let kptfiles: Vec<_> = folders.filter_map(kptfile).collect();
        let mut refusals = HashSet::new();
        for kptfile in &kptfiles {
            self.open_named(kptfile, &mut refusals);
        }
        sources.for_each(|source| self.open_named(source, &mut refusals));
        refusals.is_empty()
    }

    fn open_named(&mut self, source: &Source, refusals: &mut HashSet<String>) {
        if !source.text.contains(CATALOGS_ANNOTATION) {
            return;
        }
        // A file that does not parse is reported by whoever reads it next.
        for document in funi_yaml::parse(&source.text, SourceId::NONE).unwrap_or_default() {
            for resource in
                std::iter::once(&document).chain(document.get("items").map_or(&[][..], Node::elements))
            {
                let Some(annotation) = named_catalogs(resource) else { continue };
                self.templates
                    .needs
                    .extend(annotation.as_str().map(|text| (text.to_owned(), source.folder.clone())));
                match self.templates.catalogs.need(annotation, &source.folder) {
                    Ok(named) if source.name.ends_with(KPTFILE) => {
                        self.templates.by_folder.insert(source.folder.clone(), named);
                    }
                    Err(error) if refusals.insert(error.to_string()) => {
                        let line = annotation.span().line_column(&source.text).0;
                        for refusal in format!("{error:#}").split("\n\n") {
                            self.report(Severity::Error, format!("{}:{line}: {refusal}", source.name));
                        }
                    }
                    _ => {}
                }
            }
        }
    }

    pub(crate) fn find_copies<'a>(&mut self, sources: impl Iterator<Item = &'a Source>) {
        let mut by_folder: BTreeMap<_, Vec<_>> = BTreeMap::new();
        sources.for_each(|source| by_folder.entry(&source.folder).or_default().push(source));
        for (folder, sources) in by_folder.into_iter().filter(|(folder, _)| folder.is_absolute()) {
            match Origin::read(folder) {
                Ok(Some(origin)) => {
                    self.watch.files.insert(folder.join(ORIGIN));
                    self.templates.copies.push((
                        origin,
                        folder.clone(),
                        sources.into_iter().cloned().collect(),
                    ));
                }
                Ok(None) => {}
                Err(error) => self.report(Severity::Error, format!("{error:#}")),
            }
        }
    }
}

impl Templates {
    pub(crate) fn new(catalogs: Catalogs, allow_exec: bool) -> Self {
        Self { catalogs: Arc::new(catalogs), allow_exec, ..Self::default() }
    }

    /// What messages call a file of an entry.
    pub(crate) fn name(&self, path: &Path) -> Option<String> {
        let (folder, name) = path.ancestors().find_map(|folder| self.unpacked.get_key_value(folder))?;
        Some(format!("{name}/{}", path.strip_prefix(folder).ok()?.display()))
    }

    /// A copy in the package comes first, and then the catalogs that are named closest to the Function.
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
