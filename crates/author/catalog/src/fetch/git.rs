//! Reads one file of a Git repository, without checking anything out.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use funi_outbound::reqwest::Url;

use super::Fetched;
use crate::files::{SIGNATURE_SUFFIX, check_size};

pub(super) fn catalog(repository: &Url, path: &str, revision: Option<&str>) -> Result<Fetched> {
    let folder = tempfile::tempdir()?;
    // The user's Git `insteadOf` setting may rewrite HTTPS to SSH, or the reverse.
    let protocols = match repository.scheme() {
        "https" | "ssh" => "https:ssh",
        other => other,
    };
    let git = |arguments: &[&str]| {
        let output = Command::new("git")
            .args(["-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=30", "--git-dir"])
            .arg(folder.path())
            .args(arguments)
            .envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_ALLOW_PROTOCOL", protocols)])
            .stdin(Stdio::null())
            .output()
            .context("cannot run git")?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "git says: {}", stderr.lines().next().unwrap_or_default());
        Ok(output.stdout)
    };
    git(&["init", "--quiet", "--bare", "--template="])?;
    git(&[
        "fetch",
        "--quiet",
        "--depth=1",
        "--no-tags",
        "--",
        repository.as_str(),
        revision.unwrap_or("HEAD"),
    ])?;
    let read = |suffix: &str| {
        let object = format!("FETCH_HEAD:{path}{suffix}");
        let size = git(&["cat-file", "-s", &object])
            .ok()
            .with_context(|| format!("the repository has no {path}"))?;
        check_size(String::from_utf8(size)?.trim().parse()?)?;
        git(&["cat-file", "blob", &object])
    };
    Ok(Fetched { bytes: read("")?, signature: read(SIGNATURE_SUFFIX).ok() })
}
