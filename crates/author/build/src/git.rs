//! Fetches one commit's files, with the script that a cluster's builds run too.

use std::path::Path;

use anyhow::ensure;
use percent_encoding::percent_decode_str;

use crate::cache::Scratch;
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
    let taken = take_password(url, tools)?;
    let (url, login) = taken.as_ref().map_or((url, login), |(url, folder)| (url, Some(folder.path())));
    let (target, login) = (folder.to_string_lossy(), login.map(Path::to_string_lossy).unwrap_or_default());
    let words = ["sh", "-c", crate::FETCH_SCRIPT, "fetch", url, revision.unwrap_or("HEAD"), &target, &login];
    // Only a repository of this machine may have submodules there.
    let own = if url.starts_with('/') || url.starts_with("file://") { "file:" } else { "" };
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

/// The URL without its user and password, and those.
fn split_login(url: &str) -> Option<(String, &str)> {
    let (scheme, rest) = url.split_once("://")?;
    let (login, _) = rest.split('/').next()?.rsplit_once('@')?;
    Some((format!("{scheme}://{}", &rest[login.len() + 1..]), login))
}

/// The URL as messages show it.
pub fn without_login(url: &str) -> String {
    split_login(url).map_or_else(|| url.to_owned(), |(url, _)| url)
}

/// Moves a password from the URL to a folder for the script, since any user can read an argument list.
fn take_password(url: &str, tools: &Tools) -> anyhow::Result<Option<(String, Scratch)>> {
    let parts = split_login(url).and_then(|(url, login)| Some((url, login.split_once(':')?)));
    let Some((url, (username, password))) = parts else { return Ok(None) };
    let folder = tools.scratch()?;
    for (name, value) in [("username", username), ("password", password)] {
        fs_err::write(folder.path().join(name), percent_decode_str(value).collect::<Vec<_>>())?;
    }
    Ok(Some((url, folder)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_login_is_shown() {
        assert_eq!(without_login("https://me:a@b@git.test/c@d#v1"), "https://git.test/c@d#v1");
        assert_eq!(without_login("https://git.test/c@d"), "https://git.test/c@d");
    }
}
