//! The flags that `eval` and `render` share, and the writing of their output.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use funi_host::engine::Pull;
use funi_kpt::krm::{Change, File, Resource, assemble, commit, resource_list, unwrapped};
use funi_kpt::pipeline::{Journal, Options};
use similar::TextDiff;

use super::{leak, print, progress};
use crate::package::TrustArgs;

#[derive(clap::Args)]
#[group(skip)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(super) struct Args {
    /// Leave the package as it is, and give the outcome to `stdout` (a resource list), `unwrap` (plain documents) or a new folder
    #[arg(short, long, value_name = "stdout|unwrap|DIR")]
    output: Option<PathBuf>,
    /// Write nothing, and exit with 1 if a file would change
    #[arg(long, conflicts_with = "output")]
    check: bool,
    /// Write nothing, and print the changes as a patch
    #[arg(long, conflicts_with = "output")]
    diff: bool,
    /// Write what the functions report to results.yaml in this folder
    #[arg(long, value_name = "DIR")]
    results_dir: Option<PathBuf>,
    /// When to pull the image of a function that is not built in
    #[arg(long, value_name = "Always|IfNotPresent|Never", value_parser = pull_policy, default_value = "IfNotPresent")]
    image_pull_policy: Pull,
    /// What goes before the name of an image that has no slash
    #[arg(long, env = "KPT_IMAGE_PREFIX", value_name = "PREFIX")]
    image_prefix: Option<String>,
    #[command(flatten)]
    trust: TrustArgs,
    #[arg(long, hide = true)]
    allow_alpha_wasm: bool,
    #[arg(long, hide = true)]
    include_meta_resources: bool,
}

fn pull_policy(text: &str) -> Result<Pull> {
    Ok(match text.to_lowercase().as_str() {
        "always" => Pull::Always,
        "ifnotpresent" => Pull::IfNotPresent,
        "never" => Pull::Never,
        _ => bail!("expected Always, IfNotPresent or Never"),
    })
}

#[derive(Clone, Copy)]
pub(super) enum Destination<'a> {
    InPlace,
    List,
    Documents,
    Folder(&'a Path),
}

impl<'a> Destination<'a> {
    pub(super) fn parse(output: &'a Path) -> Result<Self> {
        match output.to_str() {
            Some("stdout") => Ok(Self::List),
            Some("unwrap") => Ok(Self::Documents),
            _ => Self::new_folder(output),
        }
    }

    pub(super) fn new_folder(folder: &'a Path) -> Result<Self> {
        ensure!(folder.symlink_metadata().is_err(), "{} already exists; name a new folder", folder.display());
        Ok(Self::Folder(folder))
    }

    /// Prints `resources`, or writes them to a new folder. They were read from `files` under
    /// `root`.
    pub(super) fn export(self, root: &Path, files: &[Arc<File>], resources: &[Resource]) -> Result<()> {
        match self {
            Self::Folder(folder) => write_copy(root, folder, assemble(files, resources)?),
            Self::Documents => print(&unwrapped(resources)?),
            Self::List | Self::InPlace => {
                print(resource_list(resources.iter().map(Resource::with_location).collect(), None, &[]))
            }
        }
    }
}

/// Writes the new texts into `folder`. A file that was not world-readable keeps its permissions.
fn write_copy(root: &Path, folder: &Path, mut changes: Vec<Change>) -> Result<()> {
    changes.retain(|change| change.new.is_some());
    let private = |change: &mut Change| {
        let permissions = root.join(&change.old.take()?.path).metadata().ok()?.permissions();
        (permissions.mode() & 0o004 == 0).then(|| (folder.join(&change.path), permissions))
    };
    let private: Vec<_> = changes.iter_mut().filter_map(private).collect();
    if private.is_empty() {
        return Ok(commit(folder, &changes)?);
    }
    // The folder is private, which protects the files until their own modes are set.
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.with_context(|| format!("cannot create {}", folder.display()))?;
    commit(folder, &changes).inspect_err(|_| _ = fs::remove_dir(folder))?;
    private.into_iter().try_for_each(|(path, permissions)| {
        fs::set_permissions(&path, permissions).with_context(|| format!("cannot protect {}", path.display()))
    })
}

impl Args {
    pub(super) fn options(&self) -> Result<Options> {
        ensure!(!self.allow_alpha_wasm, "functions in WebAssembly are not supported");
        ensure!(
            !self.include_meta_resources,
            "--include-meta-resources is not needed: functions always see Kptfiles"
        );
        let image_prefix = self.image_prefix.clone().filter(|prefix| !prefix.is_empty());
        let catalogs = Arc::new(self.trust.catalogs()?);
        Ok(Options { pull: self.image_pull_policy, image_prefix, catalogs, ..Options::default() })
    }

    pub(super) fn destination(&self) -> Result<Destination<'_>> {
        self.output.as_deref().map_or(Ok(Destination::InPlace), Destination::parse)
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.check || self.diff
    }

    /// Writes `results.yaml` if it was requested, whether or not the functions failed, and returns
    /// `outcome`.
    pub(super) fn record<T>(&self, journal: &Journal<'_>, outcome: Result<T>, failed: bool) -> Result<T> {
        if let Some(folder) = &self.results_dir {
            let path = folder.join("results.yaml");
            let written = fs::create_dir_all(folder).and_then(|()| fs::write(&path, journal.results(failed)));
            written.with_context(|| format!("cannot write {}", path.display()))?;
            progress(&format!("For complete results, see {}\n", path.display()));
        }
        outcome
    }

    /// Writes the changes into the package at `root`. With `--check` or `--diff`, it only reports
    /// them.
    pub(super) fn apply(&self, root: &Path, mut changes: Vec<Change>) -> Result<()> {
        changes.retain(Change::is_needed);
        if self.diff {
            print(changes.iter().map(patch).collect::<String>())?;
        }
        if self.check && !changes.is_empty() {
            progress(
                &changes.iter().flat_map(|change| ["would change ", &change.path, "\n"]).collect::<String>(),
            );
            bail!("{} file(s) would change", changes.len());
        }
        if !self.is_dry_run() {
            commit(root, &changes)?;
        }
        leak(changes);
        Ok(())
    }
}

fn patch(change: &Change) -> String {
    let (old, new) = (change.old.as_ref().map(|file| file.text.as_str()), change.new.as_deref());
    let name =
        |side, text: Option<&str>| text.map_or("/dev/null".into(), |_| format!("{side}/{}", change.path));
    // A minimal diff takes quadratic time, so a large file gets an approximate one.
    let diff = TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_lines(old.unwrap_or(""), new.unwrap_or(""));
    diff.unified_diff().header(&name("a", old), &name("b", new)).to_string()
}
