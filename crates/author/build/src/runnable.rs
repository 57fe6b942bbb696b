//! Prepares a handler to run with this machine's toolchain.
//!
//! It runs from a copy, so the last good version can restart after a bad edit, and files that a
//! function writes neither end up in the user's folder nor trigger a reload.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use fs_err::os::unix::fs::symlink;
use parking_lot::Mutex;
use serde_json::json;

use crate::cache::{self, Lease, Scratch};
use crate::files::Files;
use crate::language::{Language, NPMRC, Wrapped};
use crate::tools::{Tools, blocking};

/// A server that listens on the socket that `$FUNI_SOCKET` names.
pub struct Runnable {
    pub command: Vec<String>,
    pub environment: BTreeMap<OsString, OsString>,
    folder: PathBuf,
    /// The handler's own folder, and its copy. It is `None` only during `drop`.
    mirror: Option<(PathBuf, Mirror)>,
    _dependencies: Option<Lease>,
}

struct Mirror {
    folder: Scratch,
    of: Files,
}

/// An unused copy of each handler's folder. Updating one is faster than making a new one.
static SPARES: Mutex<BTreeMap<PathBuf, Mirror>> = Mutex::new(BTreeMap::new());

impl Drop for Runnable {
    fn drop(&mut self) {
        let surplus = self.mirror.take().and_then(|(home, mirror)| SPARES.lock().insert(home, mirror));
        if let Some(surplus) = surplus {
            // Delete the copy on another thread, because this one may be serving calls.
            std::thread::spawn(move || drop(surplus));
        }
    }
}

#[derive(Clone)]
struct Toolchain {
    program: String,
    version: String,
}

impl Runnable {
    /// Copies the handler, installs its dependencies and compiles it if necessary. `handler` lists
    /// the files of the folder `home`.
    pub async fn prepare(lang: &str, home: &Path, handler: &Files, tools: &Tools) -> anyhow::Result<Self> {
        let language = Language::named(lang).with_context(|| format!("`{lang}` is not built in"))?;
        let Toolchain { program, version } = Toolchain::find(language, home, tools).await?;
        let spare = SPARES.lock().remove(home);
        let Mirror { folder, of: before } = match spare {
            Some(spare) => spare,
            None => Mirror { folder: tools.scratch()?, of: Files::default() },
        };
        let (lang, files) = (lang.to_owned(), handler.clone());
        let (mirror, mut dependencies) = blocking(move || {
            let Wrapped { app, dependencies } = language.wrap(&lang, &files)?;
            app.mirror(&before, folder.path())?;
            Ok((Mirror { folder, of: app }, dependencies))
        })
        .await?;
        let top = mirror.folder.path();

        let mut lease = None;
        if dependencies.paths().next().is_some() {
            dependencies
                .add_under("", handler.filtered(|at| language == Language::Node && at == Path::new(NPMRC)));
            let key = cache::key(&json!([program, version, dependencies.digest()?]));
            let make = |entry| install(language, &program, dependencies, entry, tools);
            let installed = cache::entry("dependencies", &key, make).await?;
            let (name, parent) =
                if language == Language::Node { ("node_modules", "function") } else { (".packages", "") };
            let link = top.join(parent).join(name.trim_start_matches('.'));
            symlink(installed.path.join(name), link)?;
            lease = Some(installed);
        }

        let mut environment = BTreeMap::new();
        let command = match language {
            Language::Python => {
                environment.insert("PYTHONPATH".into(), top.join("packages").into());
                // With `-S`, the handler sees only the packages that it lists, as it would in its
                // image.
                vec![program, "-S".into(), "-u".into(), "index.py".into()]
            }
            Language::Node => vec![program, "index.js".into()],
            Language::Go => {
                tools.say("compiling");
                let modules = if handler.has("vendor") { "-mod=vendor" } else { "-mod=mod" };
                let words = [
                    &program,
                    "build",
                    modules,
                    "-buildvcs=false",
                    "-ldflags=-s -w",
                    "-o",
                    "../handler",
                    "./funimain",
                ];
                tools.with("GOWORK", "off").run("go build", &top.join("function"), &words).await?;
                symlink("function/static", top.join("static"))?;
                vec!["./handler".into()]
            }
        };
        Ok(Self {
            command,
            environment,
            folder: top.into(),
            mirror: Some((home.into(), mirror)),
            _dependencies: lease,
        })
    }

    /// Returns the command's working folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns the copy of the handler's folder, whose paths appear in tracebacks.
    pub fn copy(&self) -> PathBuf {
        self.folder().join("function")
    }
}

async fn install(
    language: Language,
    program: &str,
    files: Files,
    entry: PathBuf,
    tools: &Tools,
) -> anyhow::Result<()> {
    files.write(&entry)?;
    if language == Language::Python {
        tools.say("installing requirements.txt");
        let options =
            ["--no-input", "--disable-pip-version-check", "--target", ".packages", "-r", "requirements.txt"];
        // Both settings protect the user's own packages, which this install does not touch.
        let tools = tools.with("PIP_REQUIRE_VIRTUALENV", "false").with("PIP_USER", "false");
        return tools.run("pip", &entry, &[&[program, "-m", "pip", "install"][..], &options].concat()).await;
    }
    ensure!(tools.has("npm"), "package.json has dependencies, and there is no `npm` on PATH");
    tools.say("installing the dependencies of package.json");
    // `npm install` follows the lock file as `npm ci` does, but also accepts one that lags behind
    // package.json.
    tools.run("npm", &entry, &["npm", "install", "--omit=dev", "--no-audit", "--no-fund"]).await
}

impl Toolchain {
    /// Finds the real interpreter, once for each folder. Going through a version manager's shim
    /// would take longer than starting the handler.
    async fn find(language: Language, home: &Path, tools: &Tools) -> anyhow::Result<Self> {
        static FOUND: Mutex<BTreeMap<(Language, PathBuf), Toolchain>> = Mutex::new(BTreeMap::new());
        let key = (language, home.to_owned());
        if let Some(found) = FOUND.lock().get(&key).filter(|found| Path::new(&found.program).exists()) {
            return Ok(found.clone());
        }
        let (name, query): (_, &[&str]) = match language {
            Language::Python => {
                ("Python", &["python3", "-I", "-c", "import sys; print(sys.executable); print(sys.version)"])
            }
            Language::Node => ("Node.js", &["node", "-p", "process.execPath + '\\n' + process.version"]),
            Language::Go => ("Go", &["go"]),
        };
        let program = query[0];
        ensure!(
            tools.has(program),
            "there is no `{program}` on PATH; install {name}, or build and run an image with `funi up --images`"
        );
        if language == Language::Go {
            return Ok(Self { program: program.into(), version: String::new() });
        }
        let answer = tools.output_of(program, home, query).await?;
        let (program, version) =
            answer.split_once('\n').with_context(|| format!("`{program}` is not {name}"))?;
        let found = Self { program: program.into(), version: version.into() };
        FOUND.lock().insert(key, found.clone());
        Ok(found)
    }
}
