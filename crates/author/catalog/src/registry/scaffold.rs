//! The files that a new registry, or a new publisher in one, starts with.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::proof::CODEOWNERS;
use super::publisher;
use crate::builtin;
use crate::layout::{AGGREGATE, PUBLISHER_FILE, PUBLISHERS};

macro_rules! files {
    ($($path:literal => $source:literal,)*) => { &[$(($path, include_str!(concat!("../../scaffold/", $source))),)*] };
}

const REGISTRY: &[(&str, &str)] = files! {
    "README.md" => "README.md",
    ".gitignore" => "gitignore",
    ".github/workflows/check.yaml" => "check.yaml",
    ".github/workflows/nightly.yaml" => "nightly.yaml",
    ".github/actions/funi/action.yaml" => "action.yaml",
};

const ENTRIES: &[(&str, &str)] = files! {
    "greeter/README.md" => "greeter/README.md",
    "greeter/template.yaml" => "greeter/template.yaml",
    "greeter/handler.star" => "greeter/handler.star",
    "greeter/examples/spanish.yaml" => "greeter/examples/spanish.yaml",
    "require-labels/README.md" => "require-labels/README.md",
    "require-labels/definition.yaml" => "require-labels/definition.yaml",
    "require-labels/main.star" => "require-labels/main.star",
    "require-labels/examples/missing.yaml" => "require-labels/examples/missing.yaml",
};

pub struct NewPublisher<'a> {
    pub name: &'a str,
    pub kind: &'a str,
    pub maintainers: &'a [String],
}

impl NewPublisher<'_> {
    fn domain(&self) -> Option<String> {
        let mut addresses =
            publisher::addresses(self.maintainers).into_iter().filter_map(|it| it.split_once('@'));
        addresses.find(|(user, _)| !user.is_empty()).map(|(_, domain)| domain.to_lowercase())
    }

    fn check(&self) -> Result<()> {
        funi_model::validate_name(self.name)?;
        ensure!(
            ![AGGREGATE, builtin::PUBLISHER].contains(&self.name),
            "the name `{}` is reserved",
            self.name
        );
        if let Some(error) = self.maintainers.iter().find_map(|it| publisher::maintainer_error(it)) {
            bail!(error);
        }
        let team = format!("@{}/", self.name);
        match self.kind {
            "company" | "individual" if self.domain().is_none() => bail!("give a maintainer's mail address"),
            "organisation" | "organization"
                if !publisher::addresses(self.maintainers).iter().any(|it| it.starts_with(&team)) =>
            {
                bail!("give one of the organisation's teams as a maintainer: {team}TEAM")
            }
            _ => Ok(()),
        }
    }

    fn manifest(&self) -> String {
        let mut spec = serde_json::json!({"type": self.kind});
        if self.kind == "company" {
            spec["domain"] = self.domain().into();
        }
        spec["maintainers"] = self.maintainers.into();
        spec["defaults"] = serde_json::json!({"license": "Apache 2.0"});
        funi_yaml::emit(&funi_yaml::Node::from(serde_json::json!({
            "apiVersion": crate::document::API_VERSION,
            "kind": "Publisher",
            "metadata": {"name": self.name},
            "spec": spec,
        })))
    }
}

/// Writes the starter files that do not exist yet, and returns their paths.
pub fn init(root: &Path, publisher: Option<&NewPublisher<'_>>) -> Result<Vec<String>> {
    let owners = CODEOWNERS.into_iter().find(|path| root.join(path).exists()).unwrap_or(CODEOWNERS[0]);
    let mut files: Vec<(String, String)> =
        REGISTRY.iter().map(|&(path, text)| (path.into(), text.into())).collect();
    files.push((owners.into(), include_str!("../../scaffold/CODEOWNERS").into()));
    if let Some(publisher) = publisher {
        publisher.check()?;
        let folder = format!("{PUBLISHERS}/{}", publisher.name);
        ensure!(!root.join(&folder).exists(), "{} exists already", root.join(&folder).display());
        files.push((format!("{folder}/{PUBLISHER_FILE}"), publisher.manifest()));
        let entry = |(path, text): &(&str, &str)| {
            (format!("{folder}/functions/{path}"), text.replace("PUBLISHER", publisher.name))
        };
        files.extend(ENTRIES.iter().map(entry));
    } else if !root.join(PUBLISHERS).exists() {
        files.push((format!("{PUBLISHERS}/.gitkeep"), String::new()));
    }
    files.retain(|(path, _)| root.join(path).symlink_metadata().is_err());
    for (path, text) in &files {
        fs_err::create_dir_all(root.join(path).with_file_name(""))?;
        fs_err::write(root.join(path), text)?;
    }
    if let Some(NewPublisher { name, maintainers, .. }) = publisher {
        let gap = if fs_err::read(root.join(owners))?.ends_with(b"\n") { "" } else { "\n" };
        let mut file = fs_err::OpenOptions::new().append(true).open(root.join(owners))?;
        writeln!(file, "{gap}/{PUBLISHERS}/{name}/ {}", publisher::addresses(maintainers).join(" "))?;
    }
    Ok(files.into_iter().map(|(path, _)| path).collect())
}
