//! What a catalog lists: configuration functions, releases of templates, and their publishers.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt::Write;
use std::ops::Not;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use funi_host::engine::Image;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::Digest;

/// The `spec` of a `KRMFunctionDefinition`, which has `versions`, or a template, which has a `release`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub name: String,
    pub publisher: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub release: String,
    pub digest: Digest,
    pub description: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub home: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub license: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub maintainers: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub names: Option<Names>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<Version>,
    /// A template's declarations.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub params: Vec<Json>,
    /// In the order of their paths.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<File>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Names {
    pub kind: String,
}

/// One API version of a configuration function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Version {
    pub name: String,
    pub idempotent: bool,
    /// Whether a ConfigMap may be its configuration.
    #[serde(skip_serializing_if = "Not::not")]
    pub config_map: bool,
    pub license: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub maintainers: Vec<String>,
    /// A URL, or a file of the entry. So is each example.
    pub usage: String,
    pub examples: Vec<String>,
    pub runtime: Runtime,
    pub schema: Validation,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Validation {
    #[serde(default, rename = "openAPIV3Schema")]
    pub open_api: Json,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Runtime {
    /// Honoured in the built-in catalog alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub builtin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starlark: Option<Script>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<Container>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exec: Option<Exec>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Script {
    pub path: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub image: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub sha256: String,
    #[serde(skip_serializing_if = "Not::not")]
    pub require_network: bool,
    #[serde(skip_serializing_if = "Not::not", alias = "requireFilesystem")]
    pub require_storage_mount: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exec {
    pub platforms: Vec<Platform>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Platform {
    pub bin: String,
    pub os: String,
    pub arch: String,
    pub uri: String,
    pub sha256: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct File {
    /// From the entry's folder.
    pub path: String,
    #[serde(skip_serializing_if = "Not::not")]
    pub executable: bool,
    /// Whether `content` is the Base64 of bytes that are no text.
    #[serde(skip_serializing_if = "Not::not")]
    base64: bool,
    content: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Publisher {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub home: String,
    /// A company's mail domain.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub domain: String,
    pub maintainers: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub public_key: String,
    #[serde(skip_serializing)]
    pub defaults: Defaults,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Defaults {
    pub license: String,
    pub home: String,
    pub tags: Vec<String>,
}

/// What a search looks at and shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// `PUBLISHER/ENTRY`.
    pub name: String,
    /// `template`, or the kind of a function's configuration.
    pub kind: String,
    pub version: String,
    pub description: String,
    pub tags: Vec<String>,
}

impl File {
    pub(crate) fn new(path: String, bytes: Vec<u8>, executable: bool) -> Self {
        match String::from_utf8(bytes) {
            Ok(content) => Self { path, executable, base64: false, content },
            Err(error) => {
                Self { path, executable, base64: true, content: BASE64_STANDARD.encode(error.as_bytes()) }
            }
        }
    }

    pub fn text(&self) -> Option<&str> {
        (!self.base64).then_some(&self.content)
    }

    /// Reading a catalog has proved that they decode.
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        match self.text() {
            Some(text) => text.as_bytes().into(),
            None => BASE64_STANDARD.decode(&self.content).unwrap_or_default().into(),
        }
    }

    pub(crate) fn has_extension(&self, extensions: &[&str]) -> bool {
        self.path
            .rsplit_once('.')
            .is_some_and(|(_, own)| extensions.iter().any(|it| own.eq_ignore_ascii_case(it)))
    }

    /// Whether it holds the template or its components.
    pub fn is_manifest(&self) -> bool {
        !self.path.contains('/') && self.has_extension(&["yaml", "yml"])
    }

    pub(crate) fn is_example(&self) -> bool {
        self.path.starts_with("examples/")
    }
}

/// Whether a path stays below its folder, and names nothing hidden.
pub(crate) fn is_plain_path(path: &str) -> bool {
    path.split('/').all(|part| !part.is_empty() && !part.starts_with('.'))
        && !path.contains(|character: char| character.is_control() || character == '\\')
}

pub(crate) fn is_url(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

impl Container {
    pub fn digest(&self) -> Option<Digest> {
        self.image.split_once('@').map_or(&*self.sha256, |(_, digest)| digest).parse().ok()
    }

    /// The image by its digest alone, which no registry can give another meaning.
    pub fn pinned(&self) -> Result<Image> {
        let digest = self.digest().with_context(|| format!("the image {} has no `sha256`", self.image))?;
        Ok(format!("{}@{digest}", self.image.parse::<Image>()?.repository()).parse()?)
    }
}

impl Entry {
    /// `PUBLISHER/ENTRY`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.publisher, self.name)
    }

    /// With a template's release.
    pub fn full_id(&self) -> String {
        if self.is_template() { format!("{}@{}", self.id(), self.release) } else { self.id() }
    }

    pub fn is_template(&self) -> bool {
        !self.release.is_empty()
    }

    /// The kind of a function's configuration.
    pub fn kind(&self) -> &str {
        self.names.as_ref().map_or("", |names| &names.kind)
    }

    pub fn api_version(&self, version: &Version) -> String {
        format!("{}/{}", self.group, version.name)
    }

    pub fn file(&self, path: &str) -> Option<&File> {
        self.files.iter().find(|file| file.path == path.trim_start_matches("./"))
    }

    /// Its files, less those that only describe it.
    pub(crate) fn code(&self) -> impl Iterator<Item = &File> {
        self.files.iter().filter(|file| file.path != "README.md" && !file.is_example())
    }

    /// Orders the releases of one template. The greatest is the newest that is no pre-release.
    pub(crate) fn precedence(&self) -> Option<(bool, semver::Version)> {
        semver::Version::parse(&self.release).ok().map(|version| (version.pre.is_empty(), version))
    }

    pub(crate) fn summary(&self) -> Summary {
        let (kind, version) = match self.versions.first() {
            Some(version) => (self.kind(), &version.name),
            None => ("template", &self.release),
        };
        Summary {
            name: self.id(),
            kind: kind.into(),
            version: version.clone(),
            description: self.description.split_whitespace().collect::<Vec<_>>().join(" "),
            tags: self.tags.clone(),
        }
    }

    /// A template's digest covers its files. A function's covers its definition too.
    pub(crate) fn seal(&mut self) {
        self.files.sort_by(|a, b| a.path.cmp(&b.path));
        let mut listing = String::new();
        for file in &self.files {
            let mode = if file.executable { '*' } else { ' ' };
            _ = writeln!(listing, "{} {mode}{}", Digest::of(file.bytes()).hex(), file.path);
        }
        if !self.is_template() {
            let mut definition = serde_json::json!([self.group, self.names, self.versions]);
            definition.sort_all_objects();
            listing.push_str(&definition.to_string());
        }
        self.digest = Digest::of(listing);
    }

    /// Refuses what would be unsafe to write to disk.
    pub(crate) fn check_files(&self) -> Result<()> {
        let mut paths = HashSet::new();
        for file in &self.files {
            ensure!(is_plain_path(&file.path), "the path {:?} is hidden, or leaves the entry", file.path);
            ensure!(paths.insert(file.path.to_lowercase()), "two files are named `{}`", file.path);
            let decodes = !file.base64 || BASE64_STANDARD.decode(&file.content).is_ok();
            ensure!(decodes, "the content of `{}` is not Base64", file.path);
        }
        Ok(())
    }
}

/// The entries of each name, by name, each with its newest release first.
pub(crate) fn by_name<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Vec<Vec<&'a Entry>> {
    let mut entries: Vec<_> = entries.into_iter().collect();
    entries.sort_by_cached_key(|entry| (entry.id(), std::cmp::Reverse(entry.precedence())));
    entries.chunk_by(|a, b| (&a.publisher, &a.name) == (&b.publisher, &b.name)).map(<[_]>::to_vec).collect()
}
