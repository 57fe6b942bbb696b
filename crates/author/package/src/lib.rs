//! Reads a package from disk, renders it and resolves it. Loading neither prints nor exits, so it can follow every edit.

mod catalogs;
mod disk;
mod pipeline;
mod secrets;
mod starlark;
mod walk;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use funi_catalog::{Cache, Catalogs};
use funi_model::{
    Chosen, Declared, Diagnostic, File, Input, Output, Resolution, Secret, Severity, Source, StarlarkCheck,
};
use rayon::prelude::*;

use crate::catalogs::Templates;
use crate::disk::Disk;
pub use crate::pipeline::render_for_parent;
pub use crate::starlark::{check as check_starlark, check_configuration_script};

/// What to load.
#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a switch of its own")]
pub struct Request {
    /// Files, folders, or `-` for standard input, which is read once and remembered. None means `.`.
    pub paths: Vec<PathBuf>,
    /// Takes only its secrets from the working folder, even if there are no `paths`.
    pub is_bare: bool,
    /// Each `FUNCTION.NAME=VALUE`.
    pub params: Vec<String>,
    /// Files of parameter values.
    pub values: Vec<PathBuf>,
    /// Resources that are in no file.
    pub extra: Option<Source>,
    /// Whether a Kptfile's pipeline, or a catalog's template, may run programs of this machine.
    pub allow_exec: bool,
    /// Each a file, or `REF@sha256:…`.
    pub trusted_catalogs: Vec<String>,
    /// A command that runs [`render_for_parent`]. Without it pipelines run in this process, and may end it.
    pub renderer: Option<Vec<String>>,
    /// Leaves `${NAME}` in a stack file as it is written.
    pub keeps_variables: bool,
    /// Warns of the fields that only a cluster honours.
    pub runs_here: bool,
    /// Replaces the built-in check of syntax, names and `handle`.
    pub check_starlark: Option<StarlarkCheck>,
}

/// A function or secret that has an error is left out; the rest are here even so.
#[derive(Default)]
pub struct Package {
    pub functions: Vec<Declared>,
    pub runs: Vec<Declared>,
    pub secrets: Vec<Secret>,
    /// With `runs_here`, the templates and components.
    pub definitions: Vec<serde_json::Value>,
    /// Each `provider.gateway` of the stack files.
    pub gateways: BTreeSet<String>,
    /// What `funi resolve` prints.
    pub output: Output,
    pub diagnostics: Vec<Diagnostic>,
    pub watch: Watch,
}

impl Package {
    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }
}

/// What a package depends on. All paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Watch {
    /// Existing folders to watch, each without its subfolders. They hold all of `files`, or would.
    pub folders: BTreeSet<PathBuf>,
    /// The files that were read, or were looked for in vain.
    pub files: BTreeSet<PathBuf>,
}

impl Watch {
    /// Whether a change to this path, reported for one of `folders`, may change the package.
    pub fn concerns(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_secret = path.parent().is_some_and(|folder| folder.ends_with(secrets::FOLDER));
        let is_new = !name.starts_with('.') && (is_secret || walk::is_manifest(path) || path.is_dir());
        let leads_to_file =
            self.files.range(path.to_owned()..).next().is_some_and(|file| file.starts_with(path));
        is_new
            || leads_to_file
            || name == ".krmignore"
            || name == funi_kpt::krm::KPTFILE
            || self.folders.contains(path)
    }
}

pub fn load(request: &Request) -> Package {
    let mut disk = Disk::new(request.check_starlark);
    let Some(mut sources) = read(request, &mut disk) else {
        let (diagnostics, watch) = disk.finish();
        return Package { diagnostics, watch, ..Package::default() };
    };
    sources.extend(request.extra.clone().map(|source| (source, Chosen::ByName)));
    let values = request.values.iter().filter_map(|path| disk.read_named(path)).collect();

    let variable = |name: &str| std::env::var(name).ok();
    let files = in_parallel(sources, |(source, chosen)| {
        File::parse_with(source, chosen, (!request.keeps_variables).then_some(&variable))
    });
    let input = Input { files, values, params: request.params.clone(), runs_here: request.runs_here };
    // The check of each script would otherwise start a thread of its own.
    let resolution =
        funi_starlark::on_large_stack(|| funi_model::resolve(input, &mut disk)).unwrap_or_else(|failure| {
            disk.report(Severity::Error, failure.message);
            Resolution::default()
        });

    let workloads = resolution.functions.iter().chain(&resolution.runs).map(|declared| &declared.workload);
    let secrets = secrets::add_local(resolution.secrets, workloads, &mut disk);
    let (mut diagnostics, watch) = disk.finish();
    diagnostics.extend(resolution.diagnostics);
    Package {
        functions: resolution.functions,
        runs: resolution.runs,
        secrets,
        definitions: resolution.definitions,
        gateways: resolution.gateways,
        output: resolution.output,
        diagnostics,
        watch,
    }
}

/// The files, rendered. `None` if a catalog is not granted, and then nothing has run.
fn read(request: &Request, disk: &mut Disk) -> Option<Vec<(Source, Chosen)>> {
    let catalogs = Catalogs::new(&request.trusted_catalogs, Cache::default());
    let catalogs = catalogs.map_err(|error| disk.report(Severity::Error, format!("{error:#}"))).ok()?;
    disk.templates = Templates::new(catalogs, request.allow_exec);
    let default = [PathBuf::from(".")];
    let found = walk::read_paths(
        if request.paths.is_empty() && !request.is_bare { &default } else { &request.paths },
        disk,
    );
    disk.package_folders.extend(request.is_bare.then(|| (disk.here.clone(), disk.here.clone())));
    if !disk.open_catalogs(found.iter().flat_map(|it| &it.sources).map(|(source, _)| source)) {
        return None;
    }
    let mut all = Vec::new();
    for walk::Found { folder, mut sources } in found {
        if let Some(folder) = folder {
            pipeline::render_below(&folder, &mut sources, request, disk);
        }
        all.append(&mut sources);
    }
    disk.package_folders.extend(all.iter().map(|(source, _)| (source.folder.clone(), source.root.clone())));
    disk.find_copies(all.iter().map(|(source, _)| source));
    Some(all)
}

/// A small package is done before the threads would have started.
fn in_parallel<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
    if items.len() < 64 {
        items.into_iter().map(work).collect()
    } else {
        items.into_par_iter().map(work).collect()
    }
}
