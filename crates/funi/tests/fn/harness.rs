//! A package in a temporary folder.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use funi_yaml::SourceId;
use serde_json::Value;

pub(crate) const FUNI: &str = env!("CARGO_BIN_EXE_funi");

/// The smallest resource. Lines that are added to it continue its `metadata`, or its top level.
pub(crate) const CM: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n";

pub(crate) fn resource(api_version: &str, kind: &str, name: &str, rest: &str) -> String {
    format!("---\napiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {name}\n{rest}\n")
}

pub(crate) fn kptfile(rest: &str) -> String {
    resource("kpt.dev/v1", "Kptfile", "package", rest)
}

/// A script whose body runs for each resource `r`.
pub(crate) fn for_each(body: &str) -> String {
    format!("for r in ctx.resource_list['items']:\n  {body}\n")
}

pub(crate) struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// The package is the folder `package` in it, so that there is an outside.
pub(crate) struct Folder(tempfile::TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::create_dir(folder.path("")).unwrap();
        folder
    }

    /// A package whose file `a.yaml` has this text.
    pub(crate) fn of(text: &str) -> Self {
        Self::new().with("a.yaml", text)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join("package").join(name)
    }

    pub(crate) fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub(crate) fn with_program(self, name: &str, script: &str) -> Self {
        let folder = self.with(&format!("{name}.txt"), format!("#!/bin/sh\n{script}\n"));
        // A file that this process had open for writing could be busy in another test's fork.
        let copied =
            Command::new("cp").args([folder.path(&format!("{name}.txt")), folder.path(name)]).status();
        assert!(copied.unwrap().success());
        fs::set_permissions(folder.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        folder
    }

    pub(crate) fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn values(&self, name: &str) -> Vec<Value> {
        values(&self.text(name))
    }

    /// Every file and folder, inside the package and beside it.
    pub(crate) fn snapshot(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        fn add(folder: &Path, found: &mut BTreeMap<PathBuf, Vec<u8>>) {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() && !path.is_symlink() {
                    add(&path, found);
                }
                found.insert(path.clone(), fs::read(path).unwrap_or_default());
            }
        }
        let mut found = BTreeMap::new();
        add(self.0.path(), &mut found);
        found
    }

    pub(crate) fn spawn(&self, command: &mut Command, stdin: &str) -> Outcome {
        command
            .current_dir(self.path(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Runs `funi fn` with the words of `line`, and with no container engine in reach.
    pub(crate) fn piped(&self, line: &str, stdin: &str) -> Outcome {
        let mut command = Command::new(FUNI);
        command.arg("fn").args(shlex::split(line).unwrap()).env_clear().env("SECRET", "hidden");
        self.spawn(command.env("PATH", self.path("")), stdin)
    }

    #[track_caller]
    pub(crate) fn passes(&self, line: &str) -> Outcome {
        let outcome = self.piped(line, "");
        assert_eq!(outcome.code, Some(0), "{line}\n{}", outcome.stderr);
        outcome
    }

    /// Asserts that the command fails, says `expected` and changes nothing.
    #[track_caller]
    pub(crate) fn fails(&self, line: &str, expected: &str) -> Outcome {
        let before = self.snapshot();
        let outcome = self.piped(line, "");
        assert_eq!(outcome.code, Some(1), "{line}\n{}", outcome.stderr);
        assert!(outcome.stderr.contains(expected), "{line}: no `{expected}` in\n{}", outcome.stderr);
        assert_eq!(self.snapshot(), before, "{line}");
        outcome
    }

    /// Runs a script over the package, and gives `a.yaml`.
    #[track_caller]
    pub(crate) fn after_script(self, script: &str) -> String {
        let folder = self.with("f.star", script);
        folder.passes("eval --star f.star");
        folder.text("a.yaml")
    }
}

pub(crate) fn values(text: &str) -> Vec<Value> {
    funi_yaml::parse(text, SourceId::NONE).unwrap().iter().map(funi_yaml::Node::to_json).collect()
}
