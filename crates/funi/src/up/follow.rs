//! Loads the package again when its files change. A package with errors changes nothing.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::Context;
use funi_build::{Files, TEMPLATE_FOLDER, is_litter};
use funi_local::{Difference, LocalStore};
use funi_model::{Declared, Diagnostic, Handler, Id, Workload};
use funi_package::{Package, Request, Watch};
use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::watch;

use crate::logging;

/// An editor's save is several changes in a row.
const SETTLE: Duration = Duration::from_millis(40);
/// Someone is waiting to call the code that they saved. What is read too early is read again.
const SETTLE_CODE: Duration = Duration::from_millis(8);
/// A file that is written without pause must not put off the reload for ever.
const LONGEST_SETTLE: Duration = Duration::from_secs(1);
/// A file may be empty or absent for a moment while it is saved, so a removal must last this long.
const CONFIRM_REMOVAL: Duration = Duration::from_secs(1);

/// For the dashboard. The log has them all.
const MOST_ERRORS_KEPT: usize = 10;

pub(super) struct Source {
    pub request: Request,
    pub prefers_images: bool,
}

pub(super) struct Follower {
    source: Source,
    store: Arc<LocalStore>,
    url: String,
    watcher: RecommendedWatcher,
    events: Receiver<notify::Result<Event>>,
    watch: Watch,
    /// Those of `watch`'s folders in which any file is a handler's code.
    code_folders: BTreeSet<PathBuf>,
    /// The diagnostics of the last load, which are not shown again.
    shown: HashSet<String>,
    is_broken: bool,
    runs: watch::Sender<BTreeMap<Id, Workload>>,
}

impl Follower {
    /// Puts `package` into the store. Its diagnostics have been shown.
    pub(super) fn new(
        source: Source,
        store: Arc<LocalStore>,
        url: String,
        mut package: Package,
    ) -> anyhow::Result<Self> {
        let (sender, events) = mpsc::channel();
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let watcher = RecommendedWatcher::new(sender, config).context("cannot watch files")?;
        let shown = package.diagnostics.iter().map(Diagnostic::summary).collect();
        let mut follower = Self {
            source,
            store,
            url,
            watcher,
            events,
            watch: Watch::default(),
            code_folders: BTreeSet::new(),
            shown,
            is_broken: false,
            runs: watch::Sender::default(),
        };
        follower.watch(&mut package);
        follower.put(package);
        Ok(follower)
    }

    pub(super) fn runs(&self) -> watch::Receiver<BTreeMap<Id, Workload>> {
        self.runs.subscribe()
    }

    pub(super) fn start(mut self) -> std::io::Result<()> {
        // The stack of a main thread, which is what `resolve` loads on.
        let thread = std::thread::Builder::new().name("follow".into()).stack_size(8 << 20);
        thread.spawn(move || {
            while let Some(settle) = self.change_within(Duration::MAX) {
                self.reload(settle);
                crate::memory::return_unused();
            }
        })?;
        Ok(())
    }

    fn reload(&mut self, mut settle: Duration) {
        let began = Instant::now();
        let package = loop {
            while began.elapsed() < LONGEST_SETTLE
                && let Some(wanted) = self.change_within(settle)
            {
                settle = settle.max(wanted);
            }
            let mut package = funi_package::load(&self.source.request);
            // What was written to a new folder before it was watched has not been reported.
            let has_new_folders = self.watch(&mut package);
            let is_gone = |id: &Id| package.runs.iter().all(|run| run.workload.id != *id);
            let ends_a_run = self.runs.borrow().keys().any(is_gone);
            let removes = || {
                !package.has_errors()
                    && (ends_a_run || self.store.has_more_than(&package.functions, &package.secrets))
            };
            let is_unsettled =
                has_new_folders || (removes() && self.change_within(CONFIRM_REMOVAL).is_some());
            if !is_unsettled || began.elapsed() > 5 * CONFIRM_REMOVAL {
                break package;
            }
        };
        self.show(&package);
        if !self.is_broken {
            self.apply(package);
        }
    }

    fn show(&mut self, package: &Package) {
        let shown =
            std::mem::replace(&mut self.shown, package.diagnostics.iter().map(Diagnostic::summary).collect());
        let news: Vec<_> =
            package.diagnostics.iter().filter(|diagnostic| !shown.contains(&diagnostic.summary())).collect();
        news.iter().copied().for_each(logging::report);
        let was_broken = std::mem::replace(&mut self.is_broken, package.has_errors());
        let errors = package.diagnostics.iter().filter(|found| found.is_error());
        self.store.set_package_errors(errors.take(MOST_ERRORS_KEPT).map(ToString::to_string).collect());
        if self.is_broken && shown != self.shown {
            tracing::error!("the package has errors; the last good version keeps serving");
        } else if was_broken && !self.is_broken {
            tracing::info!("the package is sound again");
        }
    }

    fn put(&self, mut package: Package) -> Difference {
        for Declared { workload, .. } in package.functions.iter_mut().chain(&mut package.runs) {
            if let Some(cause) = funi_local::choose_code(workload, self.source.prefers_images) {
                tracing::warn!(function = %workload.id, "its `image` is used, because {cause}");
            }
        }
        self.store.set_definitions(package.definitions);
        let difference = self.store.set_package(package.functions, package.secrets);
        self.runs.send_replace(
            package.runs.into_iter().map(|run| (run.workload.id.clone(), run.workload)).collect(),
        );
        difference
    }

    fn apply(&self, package: Package) {
        let difference = self.put(package);
        for function in difference.added {
            tracing::info!(%function, "added at {}/function/{function}", self.url);
        }
        for function in difference.changed {
            tracing::info!(%function, "updated");
        }
        for function in difference.removed {
            tracing::info!(%function, "removed");
        }
    }

    /// Watches what the package depends on, and returns whether that takes in new folders.
    fn watch(&mut self, package: &mut Package) -> bool {
        let mut watch = std::mem::take(&mut package.watch);
        let programs =
            package.functions.iter().flat_map(|declared| funi_local::code_files(&declared.workload));
        for file in programs.filter_map(|file| std::path::absolute(file).ok()) {
            watch.folders.extend(file.ancestors().skip(1).find(|folder| folder.is_dir()).map(Into::into));
            watch.files.insert(file);
        }
        self.code_folders.clear();
        for Declared { workload, .. } in &package.functions {
            let Some(Handler { path, .. }) = workload.code.handler() else { continue };
            // The function's replicas report what cannot be read.
            let files = Files::of_handler(workload).unwrap_or_default();
            let own = Some(path.as_path()).filter(|path| path.is_dir());
            self.code_folders.extend(files.folders().chain(own).map(Path::to_owned));
            // Either may come later.
            for wanted in
                workload.directory.iter().map(|folder| folder.join(TEMPLATE_FOLDER)).chain([path.clone()])
            {
                watch.folders.extend(wanted.ancestors().find(|folder| folder.is_dir()).map(Into::into));
                watch.files.insert(wanted);
            }
        }
        watch.folders.extend(self.code_folders.iter().cloned());
        for gone in self.watch.folders.difference(&watch.folders) {
            // A folder that was deleted has lost its watch already.
            let _ = self.watcher.unwatch(gone);
        }
        // All of them, since one that was replaced under the same name has lost its watch too.
        for folder in &watch.folders {
            if let Err(error) = self.watcher.watch(folder, RecursiveMode::NonRecursive)
                && !self.watch.folders.contains(folder)
            {
                tracing::warn!("edits in {} are not followed: {error}", folder.display());
            }
        }
        let has_new_folders = !watch.folders.is_subset(&self.watch.folders);
        self.watch = watch;
        has_new_folders
    }

    /// Waits for a change that matters, and returns how long it takes to settle.
    fn change_within(&self, time: Duration) -> Option<Duration> {
        let start = Instant::now();
        let is_code = |path: &PathBuf| {
            path.parent().is_some_and(|folder| self.code_folders.contains(folder))
                && !path.file_name().is_some_and(is_litter)
        };
        let settle = |event: Event| {
            if event.need_rescan() || event.paths.iter().any(|path| self.watch.concerns(path)) {
                Some(SETTLE)
            } else {
                event.paths.iter().any(is_code).then_some(SETTLE_CODE)
            }
        };
        std::iter::from_fn(|| self.events.recv_timeout(time.checked_sub(start.elapsed())?).ok())
            .flatten()
            .find_map(settle)
    }
}
