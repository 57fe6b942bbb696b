//! A user's machine in a temporary folder, and a web server for its files.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::FUNI;

pub(crate) struct Desk(tempfile::TempDir);

impl Desk {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub(crate) fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.text(name);
        assert!(text.contains(old), "no `{old}` in\n{text}");
        self.write(name, text.replace(old, new));
    }

    pub(crate) fn shell(&self, script: &str) -> Command {
        let path =
            format!("{}:{}", Path::new(FUNI).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec 2>&1\n{script}")]).current_dir(self.path("")).env("PATH", path);
        for name in
            ["OPENFAAS_CONFIG", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "DOCKER_CONFIG"]
        {
            shell.env(name, self.path("home").join(name));
        }
        shell.envs([
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("no_proxy", "*"),
            ("NO_PROXY", "*"),
        ]);
        for role in ["AUTHOR", "COMMITTER"] {
            shell
                .env(format!("GIT_{role}_NAME"), "Test")
                .env(format!("GIT_{role}_EMAIL"), "team@acme.example");
        }
        shell
    }

    /// Whether it succeeds, and all that it prints.
    pub(crate) fn run(&self, script: &str) -> (bool, String) {
        let output = self.shell(script).output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    }

    #[track_caller]
    pub(crate) fn passes(&self, script: &str) -> String {
        let (passed, output) = self.run(script);
        assert!(passed, "{script}\n{output}");
        output
    }

    #[track_caller]
    pub(crate) fn prints(&self, script: &str, expected: &str) {
        let output = self.passes(script);
        assert!(output.contains(expected), "{script}: no `{expected}` in\n{output}");
    }

    #[track_caller]
    pub(crate) fn fails(&self, script: &str, expected: &str) -> String {
        let (passed, output) = self.run(script);
        assert!(!passed && output.contains(expected), "{script}: no failure with `{expected}` in\n{output}");
        output
    }

    /// Serves the folder `site` until the test ends, and gives its URL.
    pub(crate) fn serve(&self) -> String {
        let (listener, site) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.path("site"));
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut call in listener.incoming().flatten() {
                let lines = BufReader::new(&call).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or("/");
                let (status, body) =
                    fs::read(site.join(&path[1..])).map_or((404, Vec::new()), |body| (200, body));
                let kind = path.rsplit('.').next().unwrap().replace("js", "javascript");
                let head =
                    format!("HTTP/1.1 {status} \r\nContent-Type: text/{kind}\r\nConnection: close\r\n\r\n");
                _ = call.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        url
    }
}
