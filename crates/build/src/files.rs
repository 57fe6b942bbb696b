//! A tree of files, some on disk and some made up, that can be compared, hashed and written elsewhere.

mod write;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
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
    File { source: PathBuf, modified: SystemTime, size: u64, is_executable: bool },
    Text(Cow<'static, str>),
    Link(PathBuf),
}

/// Whether a file of this name is never code: Git's, an editor's, or ours.
pub fn is_litter(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    [".git", ".DS_Store", "4913", SECRETS, LOCK_FILE].contains(&&*name)
        || name.starts_with(".#")
        || ["~", ".swp", ".swx"].iter().any(|ending| name.ends_with(ending))
}

struct Walk<'a> {
    /// Symbolic links may lead into these, and nowhere else. Without any, links are kept as they are.
    bounds: Vec<PathBuf>,
    ignore: DockerIgnore,
    skips_derived: bool,
    withheld: Vec<&'a PathBuf>,
}

impl Files {
    /// A function's handler folder, with what a stack's `configuration.copy` adds. Empty without such a handler.
    pub fn of_handler(workload: &Workload) -> anyhow::Result<Self> {
        let mut files = Self::default();
        let Some(Handler::Template { lang, path }) = &workload.handler else { return Ok(files) };
        ensure!(path.is_dir(), "the handler {} is not a folder", path.display());
        let settings = workload.handler_build.as_deref();
        let mut walk = Walk::new(workload.directory.iter().chain([path]))?;
        walk.ignore = DockerIgnore::of(path)?;
        walk.skips_derived = Language::named(lang).is_some();
        walk.withheld.extend(settings.iter().flat_map(|settings| settings.secrets.values()));
        files.add(path, Path::new(""), &walk)?;
        for (at, source) in settings.iter().flat_map(|settings| &settings.copies) {
            ensure!(!source.iter().any(|name| name == SECRETS), "`configuration.copy` cannot take {SECRETS}");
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

    fn add(&mut self, source: &Path, at: &Path, walk: &Walk<'_>) -> anyhow::Result<()> {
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
        if found.is_file() && !is_ignored && walk.withheld.iter().all(|secret| *secret != source) {
            let (modified, is_executable) = (found.modified()?, found.permissions().mode() & 0o100 != 0);
            self.0.insert(
                at.into(),
                Entry::File { source: source.into(), modified, size: found.len(), is_executable },
            );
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
        let entry = Entry::File { source, modified: SystemTime::UNIX_EPOCH, size: 0, is_executable: true };
        self.0.insert(at.into(), entry);
    }

    pub(crate) fn rename(&mut self, from: &str, to: &str) {
        if let Some(entry) = self.0.remove(Path::new(from)) {
            self.0.insert(to.into(), entry);
        }
    }

    /// Lays `other` over the folder `at`.
    pub(crate) fn graft(&mut self, at: &str, other: Self) {
        self.0.extend(other.0.into_iter().map(|(path, entry)| (Path::new(at).join(path), entry)));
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

impl Walk<'_> {
    fn new(bounds: impl IntoIterator<Item = impl AsRef<Path>>) -> io::Result<Self> {
        let bounds = bounds.into_iter().map(fs_err::canonicalize).collect::<Result<_, _>>()?;
        Ok(Self { bounds, ignore: DockerIgnore::default(), skips_derived: false, withheld: Vec::new() })
    }

    /// `None` for a link that leads nowhere.
    fn follow(&self, link: &Path) -> Option<anyhow::Result<PathBuf>> {
        let target = link.canonicalize().ok()?;
        let inner = self.bounds.iter().find_map(|bound| target.strip_prefix(bound).ok());
        let is_allowed = inner.is_some_and(|inner| !inner.iter().any(|name| name == SECRETS));
        Some(if is_allowed {
            Ok(target)
        } else {
            Err(anyhow::anyhow!(
                "the symbolic link {} leads out of the package, or into {SECRETS}",
                link.display()
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use funi_model::Id;

    use super::*;

    fn handler(package: &Path, files: &[&str]) -> Workload {
        for file in files {
            let path = package.join(file);
            fs_err::create_dir_all(path.parent().unwrap()).unwrap();
            fs_err::write(path, "*.log").unwrap();
        }
        Workload {
            handler: Some(Handler::Template { lang: "node".into(), path: package.join("f") }),
            directory: Some(package.into()),
            ..Workload::new(Id::new("f", "n"))
        }
    }

    #[test]
    fn secrets_litter_and_ignored_files_are_left_out() {
        let package = tempfile::tempdir().unwrap();
        let files =
            ["f/a.js", "f/.a.js.swp", "f/.secrets/key", "f/node_modules/x", "f/.dockerignore", "f/a.log"];
        let files = Files::of_handler(&handler(package.path(), &files)).unwrap();
        assert_eq!(files.paths().collect::<Vec<_>>(), ["", ".dockerignore", "a.js"].map(Path::new));
    }

    #[test]
    fn a_link_may_lead_only_to_the_packages_own_code() {
        let top = tempfile::tempdir().unwrap();
        let package = top.path().join("package");
        let workload = handler(&package, &["f/a.js", "shared/b.js", ".secrets/key", "../outside"]);
        for (target, expected) in [
            ("../shared", Ok(true)),
            ("../.secrets/key", Err("leads out")),
            ("../../outside", Err("leads out")),
            (".", Err("loop")),
        ] {
            fs_err::os::unix::fs::symlink(target, package.join("f/link")).unwrap();
            match (Files::of_handler(&workload), expected) {
                (Ok(files), Ok(_)) => assert!(files.has("link/b.js")),
                (Err(error), Err(part)) => assert!(error.to_string().contains(part), "{error}"),
                (outcome, _) => panic!("{target}: {outcome:?}"),
            }
            fs_err::remove_file(package.join("f/link")).unwrap();
        }
    }

    #[test]
    fn the_digest_follows_contents_and_not_places_or_times() {
        let (one, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let digest = |package, files| Files::of_handler(&handler(package, files)).unwrap().digest().unwrap();
        assert_eq!(digest(one.path(), &["f/a"]), digest(other.path(), &["f/a"]));
        assert_ne!(digest(one.path(), &["f/b"]), digest(other.path(), &["f/c"]));
    }
}
