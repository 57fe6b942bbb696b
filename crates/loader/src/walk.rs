//! Finds and reads the files that may hold resources.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use funi_model::{Chosen, Severity, Source, may_declare_resources};
use funi_pipeline::Options;
use ignore::{DirEntry, WalkBuilder};

use crate::disk::{Disk, read_bytes};
use crate::{in_parallel, pipeline, secrets};

/// Folders that tools fill, by their names and by files that mark them.
const TOOL_FOLDERS: [&str; 5] = ["node_modules", "target", "venv", "site-packages", "__pycache__"];
const TOOL_MARKERS: [&str; 2] = ["pyvenv.cfg", "CACHEDIR.TAG"];

/// A file that several paths lead to is read once.
pub(crate) fn read_paths(paths: &[PathBuf], options: &Options, disk: &mut Disk) -> Vec<(Source, Chosen)> {
    let default = [PathBuf::from(".")];
    let mut seen = HashSet::new();
    let mut sources = Vec::new();
    for path in if paths.is_empty() { &default } else { paths } {
        let real =
            path.canonicalize().ok().filter(|_| path != Path::new("-")).unwrap_or_else(|| path.clone());
        if real.is_absolute() && real.is_dir() {
            let files = find(&real, &mut seen, disk);
            disk.package_folders.insert((real.clone(), real.clone()));
            let mut found = Vec::new();
            for read in in_parallel(files, |file| read_found(&file, &real, disk)) {
                let source = read.map_err(|message| disk.report(Severity::Error, message));
                found.extend(source.ok().flatten().map(|source| (source, Chosen::ByWalk)));
            }
            pipeline::render_below(&real, &mut found, options, disk);
            sources.append(&mut found);
        } else if seen.insert(real) {
            sources.extend(disk.read_named(path).map(|source| (source, Chosen::ByName)));
        }
    }
    disk.package_folders
        .extend(sources.iter().map(|(source, _)| (source.folder.clone(), source.root.clone())));
    sources
}

/// In the order of their names. `.gitignore` is not read: a Secret that Git must not see belongs to the package.
fn find(root: &Path, seen: &mut HashSet<PathBuf>, disk: &mut Disk) -> Vec<PathBuf> {
    let walk = WalkBuilder::new(root)
        .standard_filters(false)
        .hidden(true)
        .add_custom_ignore_filename(".krmignore")
        .filter_entry(|entry| !is_foreign_folder(entry))
        .build();
    let (mut files, mut links) = (Vec::new(), Vec::new());
    for entry in walk {
        match entry.map(|entry| (entry.file_type(), entry.into_path())) {
            Err(error) => disk.report(Severity::Error, error.to_string()),
            Ok((Some(kind), path)) if kind.is_dir() => drop(disk.watch.folders.insert(path)),
            Ok((Some(kind), path)) if kind.is_symlink() => links.push(path),
            Ok((Some(kind), path)) if kind.is_file() && is_manifest(&path) && seen.insert(path.clone()) => {
                files.push(path);
            }
            Ok(_) => {}
        }
    }
    links.sort();
    for link in links.into_iter().filter(|link| is_manifest(link) && link.is_file()) {
        match disk.confine(&link, root) {
            Ok(real) if !secrets::holds(root, &real) && seen.insert(real.clone()) => {
                disk.watch.files.insert(real);
                files.push(link);
            }
            Ok(_) => {}
            Err(message) => disk.report(Severity::Error, message),
        }
    }
    files.sort();
    disk.watch.files.extend(files.iter().cloned());
    files
}

pub(crate) fn is_manifest(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

fn is_foreign_folder(entry: &DirEntry) -> bool {
    let (path, name) = (entry.path(), entry.file_name().to_str().unwrap_or_default());
    let is_chart_part =
        || matches!(name, "templates" | "charts") && path.with_file_name("Chart.yaml").exists();
    entry.file_type().is_some_and(|kind| kind.is_dir())
        && (TOOL_FOLDERS.contains(&name)
            || is_chart_part()
            || TOOL_MARKERS.iter().any(|mark| path.join(mark).exists()))
}

/// A file that is too large or not text is a fault only if it seems to hold resources.
fn read_found(path: &Path, root: &Path, disk: &Disk) -> Result<Option<Source>, String> {
    let bytes = match read_bytes(path) {
        // An editor or Git removed it since the walk.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|error| disk.cannot_read(path, error))?,
    };
    let text = String::from_utf8_lossy(&bytes).replace('\0', "");
    let is_ours = text.contains("apiVersion") || text.contains("faas");
    if !may_declare_resources(&text) {
        return Ok(None);
    }
    disk.source(path, root, bytes).map(Some).or_else(|message| if is_ours { Err(message) } else { Ok(None) })
}
