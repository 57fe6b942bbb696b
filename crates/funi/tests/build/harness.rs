//! Packages with handlers, base images and a registry.

use std::hash::{DefaultHasher, Hasher};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::TempDir;

use crate::support::{Call, Package, Process, Reply, Up, eventually, free_port, outcome, repository};

/// A package whose stack has the one function `f`, with these files in its folder.
pub(crate) fn handler(lang: &str, files: &[(&str, &str)]) -> Package {
    let package = stack(&format!("f: {{lang: {lang}, handler: ./f}}"));
    for (name, text) in files {
        package.write(&format!("f/{name}"), text);
    }
    package
}

/// `functions` is flow-style YAML.
pub(crate) fn stack(functions: &str) -> Package {
    let package = Package::new("");
    package.write("stack.yaml", &format!("provider: {{name: openfaas}}\nfunctions: {{{functions}}}\n"));
    package
}

/// What `funi ARGUMENTS` prints, or else what it complains of.
pub(crate) fn funi(package: &Package, arguments: &str) -> Result<String, String> {
    outcome(package.funi().args(shlex::split(arguments).unwrap()), "")
}

pub(crate) fn read(package: &Package, name: &str) -> String {
    std::fs::read_to_string(package.path().join(name)).unwrap()
}

#[track_caller]
pub(crate) fn until_answers(up: &Up, target: &str, text: &str) {
    eventually(text, || (up.get(target).text() == text).then_some(()));
}

/// A base image of `tools/test-base`, which is built once for each version of that script.
pub(crate) fn base(kind: &str) -> String {
    static TURN: Mutex<()> = Mutex::new(());
    let run_image = if kind == "builder" { base("runtime") } else { String::new() };
    let script = repository().join("tools/test-base");
    let mut version = DefaultHasher::new();
    version.write(&std::fs::read(&script).unwrap());
    let image = format!("localhost/funi-test-{kind}:{:x}", version.finish());
    let _turn = TURN.lock();
    if podman(&["image", "exists", &image]).is_err() {
        let folder = tempfile::tempdir().unwrap();
        outcome(Command::new(script).arg(kind).arg(folder.path()).arg(run_image), "").unwrap();
        podman(&[
            "build",
            "--pull=never",
            "--layers=false",
            "--tag",
            &image,
            folder.path().to_str().unwrap(),
        ])
        .unwrap();
    }
    image
}

pub(crate) fn podman(arguments: &[&str]) -> Result<String, String> {
    outcome(Command::new("podman").args(arguments), "")
}

/// A package whose builds use Podman and this machine's base images. Dropping it removes what they built.
pub(crate) struct Site {
    pub(crate) up: Option<Up>,
    package: Option<Package>,
    bases: Vec<(String, String)>,
    /// Podman cannot build while another process removes an image.
    _turn: MutexGuard<'static, ()>,
}

impl Site {
    pub(crate) fn new(package: Package, bases: &[&str]) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        // One that a test does not ask for is nowhere, and so is never pulled from outside.
        let image = |kind| if bases.contains(&kind) { base(kind) } else { "localhost:1/absent".into() };
        let bases = ["python", "node", "go", "runtime"]
            .map(|kind| (format!("FUNI_{}_IMAGE", kind.to_uppercase()), image(kind)));
        Self { up: None, package: Some(package), bases: bases.into(), _turn: turn }
    }

    pub(crate) fn package(&self) -> &Package {
        self.up.as_ref().map(|up| &up.package).or(self.package.as_ref()).unwrap()
    }

    /// Both outputs, whether it succeeds or not.
    pub(crate) fn funi(&self, arguments: &str) -> Result<String, String> {
        let mut command = self.package().funi();
        command.args(shlex::split(arguments).unwrap()).env("FUNI_ENGINE", "podman").envs(self.bases.clone());
        let output = command.output().unwrap();
        let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    pub(crate) fn start(&mut self, flags: &[&str]) {
        let adjust = |command: &mut Command| {
            command.args(flags).env("FUNI_ENGINE", "podman").envs(self.bases.clone());
        };
        self.up = Some(self.package.take().unwrap().up_with(adjust));
    }

    pub(crate) fn restart(&mut self) {
        self.package = self.up.take().map(|up| up.package);
        self.start(&[]);
    }

    pub(crate) fn up(&self) -> &Up {
        self.up.as_ref().unwrap()
    }

    /// Calls until the build is over, which may take longer than a call waits.
    #[track_caller]
    pub(crate) fn until_built(&self, target: &str, text: &str) {
        let start = Instant::now();
        loop {
            let reply = self
                .up()
                .request("GET", &format!("/function/{target}"))
                .try_send()
                .ok()
                .map(|reply| (reply.status, reply.text()));
            match reply {
                Some((200, answer)) if answer == text => return,
                Some((502, cause)) => panic!("{cause}"),
                _ => assert!(start.elapsed().as_secs() < 300, "{target} gave {reply:?}, not {text}"),
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// The images of its builds.
    pub(crate) fn images(&self) -> Vec<String> {
        let logs = self.package().home().join("cache/v1/logs").read_dir().into_iter().flatten();
        let ours: Vec<_> =
            logs.map(|entry| format!("localhost/funi/{}:", entry.unwrap().file_name().display())).collect();
        let all = podman(&["images", "--format={{.Repository}}:{{.Tag}}"]).unwrap_or_default();
        all.lines().filter(|image| ours.iter().any(|own| image.starts_with(own))).map(str::to_owned).collect()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let images = self.images();
        // A container keeps its image.
        if let Some(up) = self.up.as_mut().filter(|_| !std::thread::panicking()) {
            up.process.signal(Signal::SIGTERM);
            up.process.exit();
        }
        for image in images {
            let names = podman(&["image", "inspect", "--format={{join .RepoTags \" \"}}", &image])
                .unwrap_or_default();
            // Another test may have built the same image, under its own name.
            let given = names
                .split_whitespace()
                .filter(|name| name.starts_with("127.0.0.1:") || name.starts_with("localhost:"));
            let _ = podman(&["manifest", "rm", &image])
                .or_else(|_| podman(&["rmi", &image].into_iter().chain(given).collect::<Vec<_>>()));
        }
    }
}

/// Debian's registry, on loopback. Its user is `me`.
pub(crate) struct Registry {
    pub(crate) address: String,
    _process: Process,
    _folder: TempDir,
}

impl Registry {
    pub(crate) const PASSWORD: &str = "push-s3cret";

    pub(crate) fn start() -> Self {
        let (folder, address) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", free_port()));
        let hash = "$2b$04$dQPSXrtpQZfCwoBaDSEFLuJwO2WfHdHDEUcmt2nPwU/FCcUDXS8U6";
        std::fs::write(folder.path().join("users"), format!("me:{hash}\n")).unwrap();
        let config = json!({
            "version": "0.1",
            "http": {"addr": address},
            "storage": {"filesystem": {"rootdirectory": folder.path()}},
            "auth": {"htpasswd": {"realm": "test", "path": "users"}},
        });
        std::fs::write(folder.path().join("config.yml"), config.to_string()).unwrap();
        let mut command = Command::new("docker-registry");
        command.args(["serve", "config.yml"]).current_dir(folder.path());
        let process = Process::start(command);
        process.wait_for("listening on");
        Self { address, _process: process, _folder: folder }
    }

    fn login() -> String {
        BASE64_STANDARD.encode(format!("me:{}", Self::PASSWORD))
    }

    pub(crate) fn docker_config(&self) -> String {
        json!({"auths": {&self.address: {"auth": Self::login()}}}).to_string()
    }

    pub(crate) fn manifest(&self, repository: &str, reference: &str) -> Reply {
        let kinds = "application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json, \
                     application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json";
        Call::new(&self.address, "GET", &format!("/v2/{repository}/manifests/{reference}"))
            .header("Authorization", &format!("Basic {}", Self::login()))
            .header("Accept", kinds)
            .send()
    }
}
