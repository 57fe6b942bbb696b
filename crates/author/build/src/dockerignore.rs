//! Reads `.dockerignore`. Patterns are anchored at the folder's top, and the last one that matches
//! wins.

use std::path::Path;

use anyhow::Context;
use globset::{GlobBuilder, GlobMatcher};

#[derive(Default)]
pub(crate) struct DockerIgnore {
    /// Each pattern, and whether it is an exception (`!pattern`).
    patterns: Vec<(GlobMatcher, bool)>,
}

impl DockerIgnore {
    pub(crate) fn of(folder: &Path) -> anyhow::Result<Self> {
        match fs_err::read_to_string(folder.join(".dockerignore")) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Self::default()),
            text => Self::parse(&text?),
        }
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
        let pattern = |line: &str| {
            let (text, is_exception) = line.strip_prefix('!').map_or((line, false), |rest| (rest, true));
            let glob = GlobBuilder::new(&to_glob(text.trim()))
                .literal_separator(true)
                .build()
                .with_context(|| format!("`{line}` in .dockerignore is no pattern"))?;
            Ok((glob.compile_matcher(), is_exception))
        };
        let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        Ok(Self { patterns: lines.map(pattern).collect::<anyhow::Result<_>>()? })
    }

    pub(crate) fn ignores(&self, path: &Path) -> bool {
        let matches = |pattern: &GlobMatcher| {
            path.ancestors().any(|part| !part.as_os_str().is_empty() && pattern.is_match(part))
        };
        self.patterns
            .iter()
            .rfind(|(pattern, _)| matches(pattern))
            .is_some_and(|(_, is_exception)| !is_exception)
    }

    /// Whether an exception could include a file inside an ignored folder.
    pub(crate) fn has_exceptions(&self) -> bool {
        self.patterns.iter().any(|(_, is_exception)| *is_exception)
    }
}

/// Converts a Docker pattern to a glob. Docker normalises it as a path, treats braces as literals,
/// and lets a leading `**` match across folders.
fn to_glob(pattern: &str) -> String {
    let mut parts = Vec::new();
    for part in pattern.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." && parts.pop().is_some() {
            continue;
        }
        let part = part.replace('{', "[{]").replace('}', "[}]");
        parts.push(match part.strip_prefix("**") {
            Some(rest) if !rest.is_empty() => format!("**/*{rest}"),
            _ => part,
        });
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_start_at_the_top_and_the_last_match_decides() {
        let rules =
            DockerIgnore::parse("\u{feff}*.md\r\n# data\r\n/data/\r\n!data/keep.csv\r\n**/*.log").unwrap();
        let paths = ["a.md", "docs/a.md", "data/x/y", "data/keep.csv", "src/data", "a/b/c.log"];
        assert_eq!(paths.map(|path| rules.ignores(Path::new(path))), [true, false, true, false, false, true]);
    }

    #[test]
    fn patterns_mean_what_they_do_to_docker() {
        for (pattern, path) in
            [("**.pem", "a/b/key.pem"), ("**.pem", "key.pem"), ("a//./b/../c", "a/c"), ("{{a}}", "{{a}}/b")]
        {
            assert!(DockerIgnore::parse(pattern).unwrap().ignores(Path::new(path)), "{pattern}");
        }
    }
}
