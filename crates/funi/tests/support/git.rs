//! A Git repository, and a server for it that wants a password.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::{Process, outcome};

pub(crate) const GIT_PASSWORD: &str = "git s3cret $(word)";

pub(crate) struct Repository(TempDir);

impl Repository {
    pub(crate) fn new() -> Self {
        let repository = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(repository.path()).unwrap();
        repository.git(&["init", "-b", "main"]);
        repository
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.0.path().join("code")
    }

    pub(crate) fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.current_dir(self.path()).args(["-c", "user.name=Test", "-c", "user.email=test@example.test"]);
        outcome(git.args(arguments), "").unwrap().trim().to_owned()
    }

    /// Returns the commit.
    pub(crate) fn commit(&self, files: &[(&str, &str)]) -> String {
        for (name, text) in files {
            let path = self.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        self.git(&["add", "--all", "--force"]);
        self.git(&["commit", "--message", "Change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// The server, and the repository's URL. Its user is `me`.
    pub(crate) fn serve(&self, host: &str) -> (Process, String) {
        let mut command = Command::new("python3");
        command.args(["-c", include_str!("git_server.py"), host]).arg(self.0.path()).arg(GIT_PASSWORD);
        let server = Process::start(command);
        let url = format!("http://{host}:{}/code", server.word_after("port "));
        (server, url)
    }
}
