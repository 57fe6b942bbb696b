//! Shows the progress of parallel builds: one status line for each on a terminal, and prefixed log
//! lines elsewhere.

use std::sync::Arc;
use std::time::Duration;

use funi_build::{Progress, Tools};
use funi_host::janitor::Janitor;
use funi_model::printable;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

pub(super) struct Display {
    bars: MultiProgress,
    is_verbose: bool,
    janitor: Arc<Janitor>,
}

impl Display {
    pub(super) fn new(is_verbose: bool, janitor: Arc<Janitor>) -> Self {
        Self { bars: MultiProgress::new(), is_verbose, janitor }
    }

    /// Returns tools that report progress under `name`. The status line disappears when they are
    /// dropped.
    pub(super) fn tools(&self, name: String) -> Tools {
        let bar = (!self.is_verbose && !self.bars.is_hidden()).then(|| {
            let style = ProgressStyle::with_template("{spinner} {prefix:.bold} {elapsed:>3} {wide_msg:.dim}");
            let bar = self.bars.add(ProgressBar::new_spinner()).with_prefix(name.clone());
            bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
            bar.enable_steady_tick(Duration::from_millis(120));
            bar
        });
        let is_verbose = self.is_verbose;
        Tools::new(Some(Arc::clone(&self.janitor)), move |progress| match (&bar, progress) {
            (Some(bar), Progress::Step(line) | Progress::Output(line)) => {
                bar.set_message(printable(line.trim()));
            }
            (None, Progress::Output(_)) if !is_verbose => {}
            (None, Progress::Step(line) | Progress::Output(line)) => {
                anstream::eprintln!("{name} | {}", printable(line));
            }
        })
    }

    /// Hides the status lines while `print` runs, so that they do not garble its output.
    pub(super) fn pause<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bars.suspend(print)
    }
}
