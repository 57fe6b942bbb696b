//! Everything that a replica is started from. A function whose revision changes gets new replicas.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use funi_backend::{Function, Store};
use funi_build::{Files, Logins};
use funi_model::{Code, Id, ProcessMode, Workload};
use tokio::sync::OnceCell;

use crate::launch::Making;

/// Arguments with these endings are taken for code. Others may be data that the program itself writes.
const SCRIPT_ENDINGS: [&str; 12] =
    ["py", "js", "mjs", "cjs", "ts", "rb", "sh", "pl", "php", "lua", "jar", "go"];

pub(crate) struct Revision {
    pub(crate) function: Arc<Function>,
    /// The keys of all its secrets.
    pub(crate) secret_files: BTreeMap<String, Vec<u8>>,
    /// Known once its image is on this machine.
    pub(crate) image_variables: OnceCell<BTreeMap<String, String>>,
    /// Of a handler that is run from source or built.
    pub(crate) handler_files: Files,
    pub(crate) logins: Logins,
    pub(crate) making: Making,
    code_files: Vec<Option<(SystemTime, u64)>>,
}

impl Revision {
    /// The error names the secret or the code that is missing.
    pub(crate) async fn read(function: Arc<Function>, store: &dyn Store) -> Result<Self, String> {
        let workload = &function.workload;
        let secret_files = secret_files(workload, store).await?;
        let mut logins = Vec::new();
        for name in workload.build_secret_names() {
            logins.extend(store.secret(&Id::new(name, &workload.id.namespace)).await.ok().flatten());
        }
        let mut handler_files = Files::default();
        if workload.code.handler().is_some() {
            funi_build::can_build(workload).map_err(|cause| cause.to_string())?;
            let function = Arc::clone(&function);
            let listed = tokio::task::spawn_blocking(move || Files::of_handler(&function.workload)).await;
            handler_files =
                listed.map_err(|error| error.to_string())?.map_err(|error| format!("{error:#}"))?;
        }
        let stamp = |path: PathBuf| path.metadata().and_then(|file| Ok((file.modified()?, file.len()))).ok();
        let code_files = code_files(workload).map(stamp).collect();
        Ok(Self {
            logins: Logins::of(workload, &logins),
            function,
            secret_files,
            image_variables: OnceCell::new(),
            handler_files,
            making: Making::default(),
            code_files,
        })
    }

    pub(crate) fn code(&self) -> &Code {
        &self.workload().code
    }

    pub(crate) fn workload(&self) -> &Workload {
        &self.function.workload
    }

    /// Whether replicas of the two behave alike. Scaling, labels and the like are not a replica's affair.
    pub(crate) fn runs_like(&self, other: &Self) -> bool {
        fn essentials(revision: &Revision) -> impl PartialEq {
            let workload = revision.workload();
            (
                (&workload.code, &workload.image, workload.port, &workload.directory),
                (&workload.params, &workload.environment, &workload.liveness, &workload.readiness),
                (&workload.limits, &workload.requests, workload.read_only_root, workload.has_framework),
                workload
                    .events
                    .as_ref()
                    .map(|events| (&events.inputs, &events.outputs, &events.components, events.delivery)),
                (&workload.build, &revision.handler_files, &revision.logins),
                (&revision.secret_files, &revision.code_files, revision.function.generation),
            )
        }
        essentials(self) == essentials(other)
    }
}

/// The keys of all its secrets. The error names the one that is missing.
pub(crate) async fn secret_files(
    workload: &Workload,
    store: &dyn Store,
) -> Result<BTreeMap<String, Vec<u8>>, String> {
    let mut files = BTreeMap::new();
    for name in &workload.secrets {
        let secret = store.secret(&Id::new(name, &workload.id.namespace)).await;
        let secret = secret.map_err(|error| error.to_string())?;
        files.extend(secret.ok_or_else(|| format!("secret `{name}` does not exist"))?.files);
    }
    Ok(files)
}

/// The files that a long-running program has read its code from, as far as its command shows, or the one that
/// tells of a new build.
pub fn code_files(workload: &Workload) -> impl Iterator<Item = PathBuf> {
    let command = match &workload.code {
        Code::Process(process) if process.mode == ProcessMode::Http => &process.command[..],
        _ => &[],
    };
    let is_code = |(position, word): &(usize, &String)| match position {
        0 => word.contains('/'),
        _ => Path::new(word)
            .extension()
            .is_some_and(|ending| SCRIPT_ENDINGS.iter().any(|known| ending == *known)),
    };
    let directory = workload.directory.as_deref().unwrap_or(Path::new("."));
    command
        .iter()
        .enumerate()
        .filter(is_code)
        .map(|(_, word)| directory.join(word))
        .chain(funi_build::rebuild_signal(workload))
}
