//! The local record of one function's builds: its image tags and build logs.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use funi_model::Workload;
use jiff::Timestamp;
use serde_json::json;

use crate::cache;

const FAILED: &str = "failed";
const SUCCEEDED: &str = "log";

pub(crate) struct History {
    /// A name that distinguishes the function from those with the same name in other packages.
    name: String,
    /// A hash of the settings of a repository build, which excludes the commit.
    settings: String,
    successes_kept: usize,
    failures_kept: usize,
    max_age: Duration,
}

/// Returns the file that `funi build` writes when a repository has new code, to tell a running
/// `funi up` to reload it.
pub fn rebuild_signal(workload: &Workload) -> Option<PathBuf> {
    workload.build.as_ref()?;
    Some(cache::folder("rebuilt").ok()?.join(History::of(workload).name))
}

impl History {
    pub(crate) fn of(workload: &Workload) -> Self {
        let build = workload.build.as_deref();
        let place = cache::key(&json!([workload.id.namespace, workload.directory]));
        Self {
            name: format!("{}-{place:.8}", workload.id.name),
            settings: cache::key(&json!(build.map(|build| {
                (
                    &build.url,
                    &build.revision,
                    &build.sub_path,
                    &build.builder,
                    &build.dockerfile,
                    &build.environment,
                )
            }))),
            successes_kept: build.map_or(0, |build| build.successes_kept as usize),
            failures_kept: build.map_or(1, |build| build.failures_kept as usize),
            max_age: build.and_then(|build| build.max_age).unwrap_or(Duration::MAX),
        }
    }

    /// Returns the local repository of the function's images. Each image is tagged with the hash of
    /// its inputs.
    pub(crate) fn repository(&self) -> String {
        format!("localhost/funi/{}", self.name)
    }

    /// Records that a tag was just used, and returns the tags to keep. Image dates cannot give this
    /// order, because an image has the date of its cached layers.
    pub(crate) fn used(&self, tag: &str) -> anyhow::Result<Vec<String>> {
        let path = self.folder()?.join("tags");
        let before = std::fs::read_to_string(&path).unwrap_or_default();
        // At least one older image is kept, because it may still be serving.
        let older = before.lines().filter(|older| *older != tag).take(self.successes_kept.max(1));
        let kept: Vec<_> = std::iter::once(tag).chain(older).map(str::to_owned).collect();
        fs_err::write(path, kept.join("\n"))?;
        Ok(kept)
    }

    /// Returns the file that holds the tag of the last image built with the function's current
    /// settings.
    pub(crate) fn last_tag_file(&self) -> anyhow::Result<PathBuf> {
        Ok(self.folder()?.join(format!("{}.tag", self.settings)))
    }

    fn folder(&self) -> anyhow::Result<PathBuf> {
        cache::folder(&format!("logs/{}", self.name))
    }

    /// Creates the log of a new build. It is named as a failure until [`Self::end`] reports
    /// success.
    pub(crate) fn begin(&self) -> anyhow::Result<fs_err::File> {
        let name = format!("{}.{FAILED}", Timestamp::now().strftime("%Y%m%dT%H%M%S%3fZ"));
        Ok(fs_err::File::create(self.folder()?.join(name))?)
    }

    /// Records a build's outcome and prunes old logs. Returns whether `log` still exists at that
    /// path.
    pub(crate) fn end(&self, log: &Path, has_succeeded: bool) -> bool {
        // Errors here are ignored, because a misnamed or leftover log does not affect the build.
        if has_succeeded {
            let _ = std::fs::rename(log, log.with_extension(SUCCEEDED));
        }
        let entries = log.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let mut logs: Vec<_> = entries.map(|entry| entry.path()).collect();
        logs.sort_by(|one, other| other.cmp(one));
        for (ending, kept) in [(SUCCEEDED, self.successes_kept), (FAILED, self.failures_kept)] {
            let age =
                |log: &Path| SystemTime::now().duration_since(log.metadata().ok()?.modified().ok()?).ok();
            for (rank, log) in
                logs.iter().filter(|log| log.extension().is_some_and(|own| own == ending)).enumerate()
            {
                if rank >= kept || age(log).is_some_and(|age| age > self.max_age) {
                    let _ = std::fs::remove_file(log);
                }
            }
        }
        log.exists()
    }
}
