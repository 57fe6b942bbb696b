//! Input text, places in it, and what resolving asks of the world outside.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::published::{Published, Wanted};

/// The text of one file, or of something that stands in for one.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Source {
    /// What messages call it.
    pub name: String,
    /// Absolute. Relative paths in the text start here.
    pub folder: PathBuf,
    /// Absolute. No path in the text may leave this folder.
    pub root: PathBuf,
    pub text: String,
}

impl Source {
    /// Text that belongs to no package.
    pub fn detached(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into(), ..Self::default() }
    }

    /// Where a path written in this text leads, without `.` or `..`; `None` if it leaves the package.
    pub(crate) fn reach(&self, written: &str) -> Option<PathBuf> {
        let mut path = self.folder.clone();
        for component in Path::new(written).components() {
            match component {
                Component::Normal(name) => path.push(name),
                Component::ParentDir => drop(path.pop()),
                Component::CurDir => {}
                Component::RootDir | Component::Prefix(_) => return None,
            }
        }
        path.starts_with(&self.root).then_some(path)
    }
}

/// Leaves out the text, which may hold secrets.
impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("name", &self.name).finish_non_exhaustive()
    }
}

/// What resolving needs besides the resources. Errors are shown to the user as they are.
pub trait Host {
    /// Fails if a symbolic link leads `path` out of `root`. A path that does not exist is no folder.
    fn is_folder(&mut self, path: &Path, root: &Path) -> Result<bool, String>;

    /// Fails if a symbolic link leads `path` out of `root`.
    fn read(&mut self, path: &Path, root: &Path) -> Result<Source, String>;

    /// Finds the faults of a Starlark handler without running it.
    fn check_starlark(&mut self, source: &str) -> Vec<ScriptFault>;

    /// An error's lines after the first are its mend.
    fn find_template(&mut self, wanted: &Wanted) -> Result<Published, String> {
        Err(format!(
            "`{}` is a catalog's template, and no catalog is read here\n`funi resolve` fills it in",
            wanted.name
        ))
    }

    /// Whether the resources were sent by someone else, and may run nothing but images and inline Starlark.
    fn is_remote(&self) -> bool {
        false
    }
}

/// A fault in a script.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScriptFault {
    pub message: String,
    /// Bytes of the script; `None` for a fault of the whole, such as a missing `handle`.
    pub range: Option<Range<usize>>,
    pub help: Option<String>,
}

/// A stretch of a source.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub source: Arc<Source>,
    start: u32,
    end: u32,
}

impl Span {
    pub(crate) fn new(source: &Arc<Source>, range: Range<usize>) -> Self {
        let offset = |at| u32::try_from(source.text.floor_char_boundary(at)).unwrap_or(u32::MAX);
        let start = offset(range.start);
        Self { source: Arc::clone(source), start, end: offset(range.end).max(start) }
    }

    pub(crate) fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub(crate) fn text(&self) -> &str {
        &self.source.text[self.range()]
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.source, &other.source) && (self.start, self.end) == (other.start, other.end)
    }
}

impl Eq for Span {}

impl Hash for Span {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (Arc::as_ptr(&self.source), self.start, self.end).hash(state);
    }
}
