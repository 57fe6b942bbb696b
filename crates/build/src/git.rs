//! Fetches one commit's files, with the script that a cluster's builds run too.

use std::path::Path;

use anyhow::ensure;

use crate::tools::Tools;

/// Returns the commit.
pub(crate) async fn fetch(
    url: &str,
    revision: Option<&str>,
    folder: &Path,
    login: Option<&Path>,
    tools: &Tools,
) -> anyhow::Result<String> {
    ensure!(tools.has("git"), "there is no `git` on PATH");
    tools.say(&format!("fetching {}", without_login(url)));
    let (target, login) = (folder.to_string_lossy(), login.map(Path::to_string_lossy).unwrap_or_default());
    let words = ["sh", "-c", crate::FETCH_SCRIPT, "fetch", url, revision.unwrap_or("HEAD"), &target, &login];
    // Only a repository of this machine may have submodules there.
    let own = if url.starts_with('/') || url.starts_with("file:") { "file:" } else { "" };
    tools
        .with("GIT_ALLOW_PROTOCOL", format!("{own}git:http:https:ssh"))
        .ask("git", Path::new("/"), &words)
        .await
}

/// A relative path is a repository's URL too, and starts at `folder`.
pub(crate) fn locate(url: &str, folder: &Path) -> String {
    if url.split('/').next().is_some_and(|start| start.contains(':')) {
        url.to_owned()
    } else {
        folder.join(url).to_string_lossy().into_owned()
    }
}

fn without_login(url: &str) -> String {
    match url.split_once("://") {
        Some((scheme, rest)) if rest.split('/').next().is_some_and(|host| host.contains('@')) => {
            format!("{scheme}://{}", rest.split_once('@').map_or(rest, |(_, after)| after))
        }
        _ => url.to_owned(),
    }
}
