//! Everything that a replica is started from. A function whose revision changes gets new replicas.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use funi_model::{Id, ProcessMode, Workload};
use funi_platform::{Function, Store};
use tokio::sync::OnceCell;

/// Arguments with these endings are taken for code. Others may be data that the program itself writes.
const SCRIPT_ENDINGS: [&str; 12] =
    ["py", "js", "mjs", "cjs", "ts", "rb", "sh", "pl", "php", "lua", "jar", "go"];

pub(crate) struct Revision {
    pub(crate) function: Arc<Function>,
    /// The keys of all its secrets.
    pub(crate) secret_files: BTreeMap<String, Vec<u8>>,
    /// Known once its image is on this machine.
    pub(crate) image_variables: OnceCell<BTreeMap<String, String>>,
    code_files: Vec<Option<(SystemTime, u64)>>,
}

impl Revision {
    /// The error names the secret that is missing.
    pub(crate) async fn read(function: Arc<Function>, store: &dyn Store) -> Result<Self, String> {
        let workload = &function.workload;
        let mut secret_files = BTreeMap::new();
        for name in &workload.secrets {
            let secret = store.secret(&Id::new(name, &workload.id.namespace)).await;
            let secret = secret.map_err(|error| error.to_string())?;
            secret_files.extend(secret.ok_or_else(|| format!("secret `{name}` does not exist"))?.files);
        }
        let stamp = |path: PathBuf| path.metadata().and_then(|file| Ok((file.modified()?, file.len()))).ok();
        let code_files = code_files(workload).map(stamp).collect();
        Ok(Self { function, secret_files, image_variables: OnceCell::new(), code_files })
    }

    pub(crate) fn workload(&self) -> &Workload {
        &self.function.workload
    }

    /// Whether replicas of the two behave alike. Scaling, labels and the like are not a replica's affair.
    pub(crate) fn runs_like(&self, other: &Self) -> bool {
        fn essentials(revision: &Revision) -> impl PartialEq {
            let workload = revision.workload();
            (
                (&workload.handler, &workload.process, &workload.image, workload.port, &workload.directory),
                (&workload.params, &workload.environment, &workload.liveness, &workload.readiness),
                (&workload.limits, &workload.requests, workload.read_only_root, workload.has_framework),
                workload
                    .events
                    .as_ref()
                    .map(|events| (&events.inputs, &events.outputs, &events.components, events.delivery)),
                (&revision.secret_files, &revision.code_files, revision.function.generation),
            )
        }
        essentials(self) == essentials(other)
    }
}

/// The files that a long-running program has read its code from, as far as its command shows.
pub fn code_files(workload: &Workload) -> impl Iterator<Item = PathBuf> {
    let command = workload.process.iter().filter(|process| process.mode == ProcessMode::Http);
    let is_code = |(position, word): &(usize, &String)| match position {
        0 => word.contains('/'),
        _ => Path::new(word)
            .extension()
            .is_some_and(|ending| SCRIPT_ENDINGS.iter().any(|known| ending == *known)),
    };
    let directory = workload.directory.as_deref().unwrap_or(Path::new("."));
    command
        .flat_map(|process| process.command.iter().enumerate())
        .filter(is_code)
        .map(|(_, word)| directory.join(word))
}
