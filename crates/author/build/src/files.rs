//! A tree of files, some on disk and some made up, that can be compared, hashed and written elsewhere.

#[cfg(test)]
mod tests;
mod write;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, ensure};
use funi_model::{Handler, Workload};
use sha2::{Digest, Sha256};

use crate::dockerignore::DockerIgnore;
use crate::language::Language;
use crate::lock::LOCK_FILE;

const MOST_FILES: usize = 200_000;
const MOST_DEPTH: usize = 64;
const SECRETS: &str = ".secrets";
/// What a toolchain leaves in a handler's folder, and makes again from the rest.
const DERIVED: [&str; 6] =
    ["node_modules", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox"];

/// Two are equal if no file on disk was written between their listings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Files(BTreeMap<PathBuf, Entry>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Entry {
    Folder(PathBuf),
    File { source: PathBuf, stamp: Stamp, is_executable: bool },
    Text(Cow<'static, str>),
    Link(PathBuf),
}

/// Tells versions of a file apart. Time and size alone do not, since `mv`, `cp -p` and archives keep the time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Stamp {
    inode: (u64, u64),
    changed: (i64, i64),
    modified: Option<SystemTime>,
    size: u64,
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self {
            inode: (file.dev(), file.ino()),
            changed: (file.ctime(), file.ctime_nsec()),
            modified: file.modified().ok(),
            size: file.len(),
        }
    }
}

/// Whether a file of this name is never code: Git's, an editor's, or ours.
pub fn is_litter(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    [".git", ".DS_Store", SECRETS, LOCK_FILE].contains(&&*name)
        || name.starts_with(".#")
        || ["~", ".swp", ".swx"].iter().any(|ending| name.ends_with(ending))
}

struct Walk {
    /// Symbolic links may lead into these, and nowhere else. Without any, links are kept as they are.
    bounds: Vec<PathBuf>,
    ignore: DockerIgnore,
    skips_derived: bool,
    /// Inodes, so that no other name gives a secret away.
    withheld: Vec<(u64, u64)>,
}

impl Files {
    /// A function's handler folder, with what a stack's `configuration.copy` adds. Empty without such a handler.
    pub fn of_handler(workload: &Workload) -> anyhow::Result<Self> {
        let mut files = Self::default();
        let Some(Handler { lang, path, build }) = workload.code.handler() else { return Ok(files) };
        ensure!(path.is_dir(), "the handler {} is not a folder", path.display());
        let mut walk = Walk::new(workload.directory.iter().chain([path]))?;
        walk.ignore = DockerIgnore::of(path)?;
        walk.skips_derived = Language::named(lang).is_some();
        let secrets = build.secrets.values();
        walk.withheld.extend(secrets.filter_map(|secret| Some(Stamp::of(&secret.metadata().ok()?).inode)));
        ensure!(!walk.is_secret(path), "the handler {} is in {SECRETS}", path.display());
        files.add(path, Path::new(""), &walk)?;
        for (at, source) in &build.copies {
            ensure!(!walk.is_secret(source), "`configuration.copy` cannot take {SECRETS}");
            files.add(source, at, &walk).context("`configuration.copy` names what cannot be read")?;
        }
        Ok(files)
    }

    /// Symbolic links are followed within `root`. Without one they stay links, so nothing may be put below them.
    pub(crate) fn of_folder(folder: &Path, root: Option<&Path>) -> anyhow::Result<Self> {
        let mut files = Self::default();
        files.add(folder, Path::new(""), &Walk::new(root)?)?;
        Ok(files)
    }

    fn add(&mut self, source: &Path, at: &Path, walk: &Walk) -> anyhow::Result<()> {
        ensure!(
            self.0.len() < MOST_FILES,
            "there are more than {MOST_FILES} files; list some in .dockerignore"
        );
        ensure!(
            at.iter().count() <= MOST_DEPTH,
            "folders are nested more than {MOST_DEPTH} deep; is a link a loop?"
        );
        let found = fs_err::metadata(source)?;
        let is_ignored = walk.ignore.ignores(at) && at != Path::new("Dockerfile");
        let (stamp, is_executable) = (Stamp::of(&found), found.permissions().mode() & 0o100 != 0);
        if found.is_file() && !is_ignored && !walk.withheld.contains(&stamp.inode) {
            self.0.insert(at.into(), Entry::File { source: source.into(), stamp, is_executable });
        }
        let is_environment = || walk.skips_derived && source.join("pyvenv.cfg").exists();
        if !found.is_dir() || (is_ignored && !walk.ignore.has_exceptions()) || is_environment() {
            return Ok(());
        }
        if !is_ignored {
            self.0.insert(at.into(), Entry::Folder(source.into()));
        }
        for entry in fs_err::read_dir(source)? {
            let entry = entry?;
            let name = entry.file_name();
            let is_derived = walk.skips_derived && DERIVED.iter().any(|derived| name == *derived);
            let (mut source, at) = (entry.path(), at.join(&name));
            if is_litter(&name) || is_derived {
                continue;
            }
            if entry.file_type()?.is_symlink() {
                if walk.bounds.is_empty() {
                    self.0.insert(at, Entry::Link(fs_err::read_link(source)?));
                    continue;
                }
                let Some(target) = walk.follow(&source).filter(|_| !walk.ignore.ignores(&at)) else {
                    continue;
                };
                source = target?;
            }
            match self.add(&source, &at, walk) {
                // An editor removed it since the folder was read.
                Err(_) if !source.exists() => {}
                added => added?,
            }
        }
        Ok(())
    }

    /// The folders on disk in which an edit changes these files.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.0.values().filter_map(|entry| match entry {
            Entry::Folder(source) => Some(source.as_path()),
            Entry::File { source, .. } => source.parent(),
            Entry::Text(_) | Entry::Link(_) => None,
        })
    }

    pub(crate) fn put(&mut self, at: &str, text: impl Into<Cow<'static, str>>) {
        self.0.insert(at.into(), Entry::Text(text.into()));
    }

    pub(crate) fn put_program(&mut self, at: &str, source: PathBuf) {
        self.0.insert(at.into(), Entry::File { source, stamp: Stamp::default(), is_executable: true });
    }

    pub(crate) fn rename(&mut self, from: &str, to: &str) {
        if let Some(entry) = self.0.remove(Path::new(from)) {
            self.0.insert(to.into(), entry);
        }
    }

    /// Lays `other` over the folder `at`.
    pub(crate) fn graft(&mut self, at: impl AsRef<Path>, other: Self) {
        self.0.extend(other.0.into_iter().map(|(path, entry)| (at.as_ref().join(path), entry)));
    }

    pub(crate) fn filtered(&self, keep: impl Fn(&Path) -> bool) -> Self {
        Self(
            self.0.iter().filter(|(at, _)| keep(at)).map(|(at, entry)| (at.clone(), entry.clone())).collect(),
        )
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }

    pub(crate) fn has(&self, at: &str) -> bool {
        self.0.contains_key(Path::new(at))
    }

    pub(crate) fn source(&self, at: &str) -> Option<&Path> {
        if let Entry::File { source, .. } = self.0.get(Path::new(at))? { Some(source) } else { None }
    }

    /// Without its byte-order mark.
    pub(crate) fn text(&self, at: impl AsRef<Path>) -> io::Result<Option<String>> {
        Ok(match self.0.get(at.as_ref()) {
            Some(Entry::Text(text)) => Some(text.to_string()),
            Some(Entry::File { source, .. }) => Some(
                String::from_utf8_lossy(&fs_err::read(source)?).trim_start_matches('\u{feff}').to_owned(),
            ),
            Some(Entry::Folder(_) | Entry::Link(_)) | None => None,
        })
    }

    /// Of the names, the contents and who is executable, so it is the same in every checkout.
    pub fn digest(&self) -> io::Result<String> {
        let mut all = Sha256::new();
        for (at, entry) in &self.0 {
            let mut content = Sha256::new();
            match entry {
                Entry::Folder(_) => continue,
                Entry::Text(text) => content.update(text.as_bytes()),
                Entry::Link(target) => content.update([&[2], target.as_os_str().as_encoded_bytes()].concat()),
                Entry::File { source, is_executable, .. } => {
                    content.update([u8::from(*is_executable)]);
                    let mut file = BufReader::with_capacity(1 << 16, fs_err::File::open(source)?);
                    while let part @ [_, ..] = file.fill_buf()? {
                        content.update(part);
                        let length = part.len();
                        file.consume(length);
                    }
                }
            }
            all.update(at.as_os_str().as_encoded_bytes());
            all.update([0]);
            all.update(content.finalize());
        }
        Ok(hex::encode(all.finalize()))
    }
}

impl Walk {
    fn new(bounds: impl IntoIterator<Item = impl AsRef<Path>>) -> io::Result<Self> {
        let bounds = bounds.into_iter().map(fs_err::canonicalize).collect::<Result<_, _>>()?;
        Ok(Self { bounds, ignore: DockerIgnore::default(), skips_derived: false, withheld: Vec::new() })
    }

    fn is_secret(&self, path: &Path) -> bool {
        let real = path.canonicalize().unwrap_or_default();
        let mut inner = self.bounds.iter().filter_map(|bound| real.strip_prefix(bound).ok());
        inner.any(|inner| inner.iter().any(|name| name == SECRETS))
    }

    /// `None` for a link that leads nowhere.
    fn follow(&self, link: &Path) -> Option<anyhow::Result<PathBuf>> {
        let target = link.canonicalize().ok()?;
        Some(if self.bounds.iter().any(|bound| target.starts_with(bound)) && !self.is_secret(&target) {
            Ok(target)
        } else {
            Err(anyhow::anyhow!(
                "the symbolic link {} leads out of the package, or into {SECRETS}",
                link.display()
            ))
        })
    }
}
