//! Runs the pipelines of Kptfiles in memory, and puts their outcome in the place of the files' text.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use funi_krm::{Change, Files, KPTFILE, Package, assemble};
use funi_model::{Chosen, Severity, Source};
use funi_pipeline::{Journal, Options};

use crate::disk::{Disk, read_file};

/// Renders each package among the folders that were walked below `root`.
pub(crate) fn render_below(
    root: &Path,
    sources: &mut Vec<(Source, Chosen)>,
    options: &Options,
    disk: &mut Disk,
) {
    let folders = disk.watch.folders.iter().filter(|folder| folder.starts_with(root));
    // Each outermost package, and whether a Kptfile in it may have steps.
    let mut packages: Vec<(PathBuf, bool)> = Vec::new();
    for folder in folders.filter(|folder| folder.join(KPTFILE).is_file()).cloned() {
        let has_pipeline = read_file(&folder.join(KPTFILE)).map_or(true, funi_pipeline::may_have_steps);
        match packages.last_mut().filter(|(outer, _)| folder.starts_with(outer)) {
            Some((_, outer_has_pipeline)) => *outer_has_pipeline |= has_pipeline,
            None => packages.push((folder, has_pipeline)),
        }
    }
    packages.retain(|(_, has_pipeline)| *has_pipeline);
    let walked = if packages.is_empty() { BTreeSet::new() } else { disk.watch.files.clone() };
    for (folder, _) in packages {
        match funi_pipeline::on_workers(|| render(&folder, options, disk)) {
            Ok(mut changes) => {
                // A file that the walk passed over stays out, changed or not.
                changes.retain(|change| change.old.is_none() || walked.contains(&folder.join(&change.path)));
                overlay(&folder, root, changes, sources, disk);
            }
            Err(error) => {
                disk.report(Severity::Error, format!("cannot render `{}`: {error:#}", disk.name(&folder)));
                // What the pipeline did not finish must not be served.
                sources.retain(|(source, _)| !source.folder.starts_with(&folder));
            }
        }
    }
}

fn render(folder: &Path, options: &Options, disk: &mut Disk) -> anyhow::Result<Vec<Change>> {
    let mut package = Package::read(folder)?;
    disk.watch.files.extend(package.files.iter().map(|file| folder.join(&file.path)));
    let (files, mut journal) = (Files::new(package.root.clone()), Journal::new(None));
    let rendered = funi_pipeline::render(&mut package, &files, options, &mut journal);
    disk.watch.files.extend(files.consulted());
    let rendered = rendered.and_then(|mut rendered| rendered.failure.take().map_or(Ok(rendered), Err));
    // The error that ends a pipeline quotes its first reason.
    let mut is_quoted = rendered.is_err();
    for finding in journal.findings() {
        match finding.severity {
            funi_krm::Severity::Info => {}
            funi_krm::Severity::Error if std::mem::take(&mut is_quoted) => {}
            _ => disk
                .report(Severity::Warning, format!("the pipeline of `{}` says {finding}", disk.name(folder))),
        }
    }
    Ok(assemble(&package.files, &rendered?.resources)?.into_iter().filter(Change::is_needed).collect())
}

fn overlay(
    folder: &Path,
    root: &Path,
    changes: Vec<Change>,
    sources: &mut Vec<(Source, Chosen)>,
    disk: &mut Disk,
) {
    let names: HashSet<_> = changes.iter().map(|change| disk.name(&folder.join(&change.path))).collect();
    sources.retain(|(source, _)| !names.contains(&source.name));
    for change in changes {
        let path = folder.join(&change.path);
        let Some(text) = change.new.filter(|_| crate::walk::is_manifest(&path)) else { continue };
        let lines_moved = change.old.is_none_or(|old| old.text.lines().count() != text.lines().count());
        match disk.source(&path, root, text.into()) {
            Ok(mut source) => {
                source.name.push_str(if lines_moved { " (rendered)" } else { "" });
                sources.push((source, Chosen::ByWalk));
            }
            Err(message) => disk.report(Severity::Error, message),
        }
    }
    sources.sort_by(|(a, _), (b, _)| Path::new(&a.name).cmp(Path::new(&b.name)));
}
