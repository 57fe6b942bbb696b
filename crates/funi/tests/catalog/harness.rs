//! A user's machine in a temporary folder, and a web server for its files.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use funi_catalog::Digest;

use crate::support::FUNI;

pub(crate) const GREETER: &str = "registry/publishers/acme/functions/greeter";
pub(crate) const LABELS: &str = "registry/publishers/acme/functions/require-labels";
pub(crate) const LATEST: &str = "site/catalogs/acme/latest.yaml";
pub(crate) const BUILD: &str = "funi catalog build registry --date 2027-01-02";

pub(crate) struct Desk(tempfile::TempDir);

impl Desk {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With the registry that `init` makes for the community `acme`.
    pub(crate) fn with_registry() -> Self {
        let desk = Self::new();
        desk.passes(
            "funi catalog init registry --publisher acme --type community --maintainer team@acme.example",
        );
        desk
    }

    pub(crate) fn built() -> Self {
        let desk = Self::with_registry();
        desk.passes(BUILD);
        desk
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

    pub(crate) fn digest(&self, name: &str) -> Digest {
        Digest::of(fs::read(self.path(name)).unwrap())
    }

    #[track_caller]
    pub(crate) fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.text(name);
        assert!(text.contains(old), "no `{old}` in\n{text}");
        self.write(name, text.replace(old, new));
    }

    /// Publishes the greeter again, with another greeting.
    pub(crate) fn release(&self, old: &str, new: &str, greeting: &str) {
        self.edit(
            &format!("{GREETER}/template.yaml"),
            &format!("release: {old}"),
            &format!("release: {new}"),
        );
        self.write(
            &format!("{GREETER}/handler.star"),
            format!("def handle(request):\n    return {greeting:?}\n"),
        );
        self.passes(BUILD);
    }

    /// Adds a configuration function of `acme`, whose configuration is a `kind` of `fn.acme.example/v1`.
    pub(crate) fn define(&self, name: &str, kind: &str, runtime: &str) {
        let version = format!(
            "name: v1, idempotent: true, usage: 'https://acme.example', examples: ['https://acme.example'], \
             schema: {{openAPIV3Schema: {{type: object}}}}, runtime: {runtime}"
        );
        self.write(
            &format!("registry/publishers/acme/functions/{name}/definition.yaml"),
            format!(
                "apiVersion: config.kubernetes.io/v1alpha1\nkind: KRMFunctionDefinition\nspec:\n  group: fn.acme.example\n  \
                 names: {{kind: {kind}}}\n  description: A test.\n  versions:\n  - {{{version}}}\n"
            ),
        );
    }

    /// The folder `app`, whose Kptfile names a catalog and has one step, configured by a `kind`.
    pub(crate) fn package(&self, catalog: &str, step: &str, kind: &str, rest: &str) {
        self.write(
            "app/Kptfile",
            format!(
                "apiVersion: kpt.dev/v1\nkind: Kptfile\nmetadata:\n  name: app\n  annotations:\n    \
                 funi.dev/catalogs: {catalog}\npipeline:\n  mutators:\n  - {step}\n"
            ),
        );
        self.write(
            "app/config.yaml",
            format!("apiVersion: fn.acme.example/v1\nkind: {kind}\nmetadata:\n  name: config\n{rest}\n"),
        );
        self.write(
            "app/shop.yaml",
            "apiVersion: v1\nkind: Service\nmetadata:\n  name: shop\n  labels: {team: a}\n",
        );
    }

    /// The folder `app`, with a Function that names a catalog.
    pub(crate) fn function(&self, catalog: &str, spec: &str) {
        self.write(
            "app/function.yaml",
            format!(
                "apiVersion: core.openfunction.io/v1beta1\nkind: Function\nmetadata:\n  name: hello\n  annotations:\n    \
                 funi.dev/catalogs: '{catalog}'\nspec: {{{spec}}}\n"
            ),
        );
    }

    pub(crate) fn shell(&self, script: &str) -> Command {
        let path =
            format!("{}:{}", Path::new(FUNI).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec 2>&1\n{script}")]).current_dir(self.path("")).env("PATH", path);
        for name in ["XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "DOCKER_CONFIG"] {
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
