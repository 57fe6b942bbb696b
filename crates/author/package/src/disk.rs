//! Reads files without leaving the package, and notes what to watch.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use funi_model::{Diagnostic, Host, Published, ScriptFault, Severity, Source, Wanted};

use crate::catalogs::Templates;
use crate::{StarlarkCheck, Watch, secrets};

/// The size of the largest file.
pub(crate) const MOST_BYTES: usize = 64 << 20;

pub(crate) struct Disk {
    /// The working folder, from which messages give paths.
    pub here: PathBuf,
    pub watch: Watch,
    /// Those that may have a `.secrets` folder.
    pub package_folders: BTreeSet<(PathBuf, PathBuf)>,
    pub templates: Templates,
    diagnostics: Vec<Diagnostic>,
    check_starlark: Option<StarlarkCheck>,
}

impl Disk {
    pub(crate) fn new(check_starlark: Option<StarlarkCheck>) -> Self {
        let here = std::env::current_dir().unwrap_or_default();
        Self {
            here,
            watch: Watch::default(),
            package_folders: BTreeSet::new(),
            templates: Templates::default(),
            diagnostics: Vec::new(),
            check_starlark,
        }
    }

    /// Lines after the first are the mend.
    pub(crate) fn report(&mut self, severity: Severity, mut message: String) {
        let help = message.find('\n').map(|end| message.split_off(end).trim().to_owned());
        self.diagnostics.push(Diagnostic { help, ..Diagnostic::new(severity, message) });
    }

    pub(crate) fn name(&self, path: &Path) -> String {
        let relative = path.strip_prefix(&self.here).ok().filter(|relative| !relative.as_os_str().is_empty());
        self.templates.name(path).unwrap_or_else(|| relative.unwrap_or(path).display().to_string())
    }

    pub(crate) fn cannot_read(&self, path: &Path, reason: impl std::fmt::Display) -> String {
        format!("cannot read `{}`: {reason}", self.name(path))
    }

    pub(crate) fn source(&self, path: &Path, root: &Path, bytes: Vec<u8>) -> Result<Source, String> {
        let text = decode(bytes).map_err(|reason| self.cannot_read(path, reason))?;
        let folder = path.parent().unwrap_or(root).to_owned();
        Ok(Source { name: self.name(path), folder, root: root.to_owned(), text })
    }

    /// Reads a file that the user named, wherever it is. Its folder is its package.
    pub(crate) fn read_named(&mut self, path: &Path) -> Option<Source> {
        let is_stream =
            path == Path::new("-") || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        let source = if is_stream { self.read_stream(path) } else { self.read_named_file(path) };
        source.map_err(|message| self.report(Severity::Error, message)).ok()
    }

    fn read_named_file(&mut self, path: &Path) -> Result<Source, String> {
        let absolute = self.here.join(path);
        let folder = absolute.parent().and_then(|folder| folder.canonicalize().ok());
        let absolute = folder.zip(path.file_name()).map_or(absolute, |(folder, name)| folder.join(name));
        self.watch.files.extend([absolute.clone()].into_iter().chain(absolute.canonicalize()));
        let bytes = read_bytes(&absolute).map_err(|error| self.cannot_read(path, error))?;
        self.source(&absolute, absolute.parent().unwrap_or(&self.here), bytes)
    }

    /// A pipe gives its text only once, and a package is loaded again after each edit.
    fn read_stream(&self, path: &Path) -> Result<Source, String> {
        static STREAMS: Mutex<Vec<(PathBuf, Result<String, String>)>> = Mutex::new(Vec::new());
        let is_stdin = path == Path::new("-");
        let mut streams = STREAMS.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let known = streams.iter().find(|stream| stream.0 == path).map(|stream| stream.1.clone());
        let text = known.unwrap_or_else(|| {
            let bytes = if is_stdin { read_bounded(io::stdin().lock(), 0) } else { read_bytes(path) };
            let text = bytes.map_err(|error| error.to_string()).and_then(decode);
            streams.push((path.to_owned(), text.clone()));
            text
        });
        let name = if is_stdin { "<stdin>".into() } else { self.name(path) };
        let text = text.map_err(|reason| self.cannot_read(Path::new(&name), reason))?;
        Ok(Source { name, folder: self.here.clone(), root: self.here.clone(), text })
    }

    /// The path with its links followed, if it stays in `root`.
    pub(crate) fn confine(&self, path: &Path, root: &Path) -> Result<PathBuf, String> {
        let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok()).unwrap_or(path);
        let real = existing.canonicalize().map_err(|error| self.cannot_read(path, error))?;
        if !real.starts_with(root) {
            return Err(self.cannot_read(path, "a symbolic link leads out of the package"));
        }
        Ok(real.components().chain(path.components().skip(existing.components().count())).collect())
    }

    pub(crate) fn finish(mut self) -> (Vec<Diagnostic>, Watch) {
        let Watch { folders, files } = &mut self.watch;
        files.extend(self.templates.catalogs.files());
        for file in &*files {
            let folder = file.ancestors().skip(1).find(|folder| folders.contains(*folder) || folder.is_dir());
            folders.extend(folder.map(Path::to_owned));
        }
        (self.diagnostics, self.watch)
    }
}

impl Host for Disk {
    fn is_folder(&mut self, path: &Path, root: &Path) -> Result<bool, String> {
        Ok(self.confine(path, root)?.is_dir())
    }

    fn read(&mut self, path: &Path, root: &Path) -> Result<Source, String> {
        self.watch.files.insert(path.to_owned());
        let real = self.confine(path, root)?;
        self.watch.files.insert(real.clone());
        if secrets::holds(root, &real) {
            return Err(
                self.cannot_read(path, "what is in `.secrets` is given only to functions that list it")
            );
        }
        let bytes = read_file(&real).map_err(|error| self.cannot_read(path, error))?;
        self.source(path, root, bytes)
    }

    fn find_template(&mut self, wanted: &Wanted) -> Result<Published, String> {
        self.templates.find(wanted).map_err(|error| format!("{error:#}"))
    }

    fn check_starlark(&mut self, source: &str) -> Vec<ScriptFault> {
        self.check_starlark.unwrap_or(crate::starlark::check)(source)
    }
}

/// Refuses a pipe or device, which might never end.
pub(crate) fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    if path.metadata()?.is_file() { read_bytes(path) } else { Err(io::Error::other("it is not a file")) }
}

/// Stops one byte past the limit.
fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    read_opened(std::fs::File::open(path)?)
}

pub(crate) fn read_opened(file: std::fs::File) -> io::Result<Vec<u8>> {
    let size = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
    read_bounded(file, size)
}

fn read_bounded(reader: impl Read, size: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size.min(MOST_BYTES) + 1);
    reader.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn decode(bytes: Vec<u8>) -> Result<String, String> {
    if bytes.len() > MOST_BYTES {
        return Err(format!("it is larger than {} MiB", MOST_BYTES >> 20));
    }
    let mut text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        format!(
            "line {} is not UTF-8; save the file in that encoding",
            valid.split(|byte| *byte == b'\n').count()
        )
    })?;
    if text.contains('\0') {
        return Err("it holds NUL bytes, as UTF-16 does; save the file as UTF-8".into());
    }
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}
