//! Lists the files of a function's handler.

use std::path::Path;

use anyhow::{Context, ensure};
use funi_model::{Handler, Workload};

use super::{Files, SECRETS, Stamp, Walk};
use crate::dockerignore::DockerIgnore;
use crate::language::Language;

impl Files {
    /// Lists a function's handler folder, plus the paths in a stack's `configuration.copy`. The
    /// result is empty if the function has no such handler.
    pub fn of_handler(workload: &Workload) -> anyhow::Result<Self> {
        let mut files = Self::default();
        let Some(Handler { lang, path, build }) = workload.code.handler() else { return Ok(files) };
        ensure!(path.is_dir(), "the handler {} is not a folder", path.display());
        let mut walk = Walk::new(workload.directory.iter().chain([path]))?;
        walk.ignore = DockerIgnore::of(path)?;
        walk.skips_generated = Language::named(lang).is_some();
        let secrets = build.secrets.values();
        walk.secret_inodes
            .extend(secrets.filter_map(|secret| Some(Stamp::of(&secret.metadata().ok()?).inode)));
        ensure!(!walk.is_secret(path), "the handler {} is in {SECRETS}", path.display());
        files.add(path, Path::new(""), &walk)?;
        for (at, source) in &build.copies {
            ensure!(!walk.is_secret(source), "`configuration.copy` cannot take {SECRETS}");
            files.add(source, at, &walk).context("`configuration.copy` names what cannot be read")?;
        }
        Ok(files)
    }
}
