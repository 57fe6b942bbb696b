//! `funi-watchdog`, from the outside.
#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

mod fork_modes;
mod http_mode;

use std::process::Command;

use support::{Call, Process, Reply, eventually, free_port};
use tempfile::TempDir;

const WATCHDOG: &str = env!("CARGO_BIN_EXE_funi-watchdog");

struct Watchdog {
    process: Process,
    folder: TempDir,
    address: String,
    metrics: String,
}

impl Watchdog {
    /// `script` is written to `run.sh`, which is the `fprocess` unless the variables name another.
    fn start(script: &str, variables: &[(&str, &str)]) -> Self {
        let (folder, metrics_port) = (tempfile::tempdir().unwrap(), free_port());
        std::fs::write(folder.path().join("run.sh"), script).unwrap();
        let mut command = Command::new(WATCHDOG);
        command.current_dir(&folder).env("TMPDIR", folder.path()).env("fprocess", "sh run.sh");
        command.env("port", "0").env("metrics_port", &metrics_port).envs(variables.iter().copied());
        let process = Process::start(command);
        let address = format!("127.0.0.1:{}", process.word_after("Listening on port: "));
        Self { process, folder, address, metrics: format!("127.0.0.1:{metrics_port}") }
    }

    fn request(&self, method: &str, path: &str) -> Call {
        Call::new(&self.address, method, path)
    }

    fn get(&self, path: &str) -> Reply {
        self.request("GET", path).send()
    }

    fn post(&self, body: impl Into<Vec<u8>>) -> Reply {
        self.request("POST", "/").body(body).send()
    }

    #[track_caller]
    fn wait_for_status(&self, path: &str, status: u16) {
        eventually(path, || (self.get(path).status == status).then_some(()));
    }

    #[track_caller]
    fn wait_for_metrics(&self, lines: &[&str]) {
        eventually("the metrics", || {
            let page = Call::new(&self.metrics, "GET", "/metrics").send().text();
            lines.iter().all(|line| page.contains(line)).then_some(())
        });
    }

    fn passes_healthcheck(&self) -> bool {
        Command::new(WATCHDOG)
            .arg("-run-healthcheck")
            .env("TMPDIR", self.folder.path())
            .output()
            .unwrap()
            .status
            .success()
    }
}

/// Outside a container, nothing ends the children of a watchdog that is killed.
impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = Command::new("pkill").args(["-KILL", "-P", &self.process.id().to_string()]).status();
    }
}

#[test]
fn health_follows_the_lock_file() {
    let watchdog = Watchdog::start("", &[]);
    watchdog.wait_for_status("/_/health", 200);
    assert!(watchdog.passes_healthcheck());
    assert_eq!(watchdog.request("POST", "/_/health").send().status, 405);
    std::fs::remove_file(watchdog.folder.path().join(".lock")).unwrap();
    assert_eq!([watchdog.get("/_/health").status, watchdog.get("/_/ready").status], [503, 503]);
    assert!(!watchdog.passes_healthcheck());

    let unlocked = Watchdog::start("", &[("suppress_lock", "true")]);
    unlocked.wait_for_status("/_/health", 200);
    assert!(!unlocked.passes_healthcheck());
}

#[test]
fn calls_are_counted_by_code_and_method() {
    let watchdog = Watchdog::start("cat", &[]);
    watchdog.post("a").expect(200, "a");
    watchdog.wait_for_metrics(&[
        r#"http_requests_total{code="200",method="post"} 1"#,
        r#"http_request_duration_seconds_bucket{code="200",method="post",le="+Inf"} 1"#,
        "http_requests_in_flight 0",
    ]);
}

#[test]
fn the_static_mode_serves_its_folder_and_nothing_above_it() {
    let site = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(site.path().join("public/docs")).unwrap();
    std::fs::write(site.path().join("public/docs/index.html"), "<p>docs").unwrap();
    std::fs::write(site.path().join("private"), "private").unwrap();
    let watchdog = Watchdog::start(
        "",
        &[("mode", "static"), ("static_path", site.path().join("public").to_str().unwrap())],
    );
    assert_eq!(watchdog.get("/docs").header("location"), Some("./docs/"));
    let page = watchdog.get("/docs/");
    assert_eq!(page.header("content-type"), Some("text/html"));
    page.expect(200, "<p>docs");
    assert_eq!(["/../private", "/%2e%2e/private", "/none"].map(|path| watchdog.get(path).status), [404; 3]);
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn it_needs_no_shared_library() {
    let watchdog = Watchdog::start("", &[]);
    let mapped = std::fs::read_to_string(format!("/proc/{}/maps", watchdog.process.id())).unwrap();
    assert!(!mapped.contains(".so"), "{mapped}");
}
