//! Reads and checks `publisher.yaml`, which says who is responsible for a folder of entries.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use funi_host::files::write_whole;
use funi_yaml::{Document, Node, SourceId};

use super::manifest::{Manifest, Problem};
use super::sources;
use crate::entry::Publisher;
use crate::layout::{AGGREGATE, PUBLISHER_FILE, PUBLISHERS};
use crate::signature::PublicKey;
use crate::{Entry, Schema, document};

pub(super) static SCHEMA: LazyLock<Schema> =
    LazyLock::new(|| Schema::embedded(include_str!("../../schemas/publisher.yaml")));

impl Publisher {
    pub(crate) fn decode(name: &str, manifest: &Manifest) -> serde_json::Result<Self> {
        let spec: Self = document::decode(manifest.root.get("spec").unwrap_or(const { &Node::NULL }))?;
        Ok(Self { name: name.into(), kind: spec.kind.replace("organization", "organisation"), ..spec })
    }

    /// Fills an entry's empty fields with this publisher's defaults.
    pub(super) fn fill_in(&self, entry: &mut Entry) {
        fn fill<T: Default + PartialEq + Clone>(field: &mut T, default: &T) {
            if *field == T::default() {
                field.clone_from(default);
            }
        }
        fill(&mut entry.maintainers, &self.maintainers);
        fill(&mut entry.home, &self.defaults.home);
        fill(&mut entry.tags, &self.defaults.tags);
        if entry.is_template() {
            fill(&mut entry.license, &self.defaults.license);
        }
        entry.versions.iter_mut().for_each(|version| fill(&mut version.license, &self.defaults.license));
    }

    pub(super) fn path(&self) -> String {
        format!("{PUBLISHERS}/{}/{PUBLISHER_FILE}", self.name)
    }
}

/// Returns a maintainer's email address or account as CODEOWNERS writes it. The input may be
/// `Name <address>`.
pub(super) fn address(maintainer: &str) -> &str {
    maintainer.strip_suffix('>').and_then(|it| it.rsplit_once('<')).map_or(maintainer, |it| it.1)
}

pub(super) fn addresses(maintainers: &[String]) -> Vec<&str> {
    maintainers.iter().map(|maintainer| address(maintainer)).collect()
}

pub(super) fn maintainer_error(maintainer: &str) -> Option<String> {
    let is_word = |word: &str, signs: &str| {
        !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || signs.contains(it))
    };
    let is_valid = match address(maintainer).split_once('@') {
        Some(("", account)) => is_word(account, "-_./"),
        Some((user, domain)) => is_word(user, "-_.+'") && is_word(domain, "-.") && domain.contains('.'),
        None => false,
    };
    (!is_valid).then(|| format!("`{maintainer}` is neither a mail address nor an @account"))
}

/// Reads and checks a publisher. If that fails, it returns one with only a name, so that the
/// entries are still checked.
pub(super) fn read(root: &Path, name: &str, problems: &mut Vec<Problem>) -> Publisher {
    let unknown = Publisher { name: name.into(), ..Publisher::default() };
    let path = unknown.path();
    if let Err(error) = funi_model::validate_name(name) {
        problems.push(Problem::error(&path, format!("a publisher is named after its folder: {error}")));
    } else if name == AGGREGATE {
        problems.push(Problem::error(&path, format!("`{AGGREGATE}` names the catalog of all publishers")));
    }
    let read = || {
        let missing = "this file is missing, and no entry may be anonymous; it gives the publisher's type and maintainers";
        if !root.join(&path).symlink_metadata().is_ok_and(|found| found.is_file()) {
            return Err(Problem::error(&path, missing));
        }
        let bytes = crate::files::read(&root.join(&path)).map_err(|error| Problem::error(&path, error))?;
        Manifest::parse_one(
            &path,
            &sources::normalize_text(&bytes).map_err(|reason| Problem::error(&path, reason))?,
        )
    };
    let Ok(manifest) = read().map_err(|problem| problems.push(problem)) else { return unknown };
    problems.extend(manifest.validate(&SCHEMA));
    let Ok(mut publisher) = Publisher::decode(name, &manifest) else { return unknown };

    let mut report = |pointer, message: String| problems.push(manifest.error(pointer, message));
    if !["", name].contains(&manifest.text_at(&["metadata", "name"])) {
        report("/metadata/name", format!("expected its folder's name, `{name}`"));
    }
    publisher
        .maintainers
        .iter()
        .filter_map(|it| maintainer_error(it))
        .for_each(|it| report("/spec/maintainers", it));
    for error in publisher.defaults.tags.iter().filter_map(|tag| funi_model::validate_name(tag).err()) {
        report("/spec/defaults/tags", error.to_string());
    }
    if publisher.kind == "company" && publisher.domain.is_empty() {
        report("/spec", "missing field `domain`: the company's mail domain".into());
    }
    if !publisher.public_key.is_empty() {
        match PublicKey::parse(&publisher.public_key) {
            Ok(key) => publisher.public_key = key.pem(),
            Err(error) => report("/spec/publicKey", error.to_string()),
        }
    }
    publisher
}

/// Writes the key into the `publisher.yaml` of a folder, and leaves the rest of that file as it is.
pub fn set_public_key(folder: &Path, key: &PublicKey) -> Result<()> {
    let path = folder.join(PUBLISHER_FILE);
    let text = Arc::new(fs_err::read_to_string(&path)?);
    let edit = || {
        let mut edited = String::new();
        for document in Document::read_all(&text, SourceId(0))? {
            match document.root().filter(|root| !root.is_null()).cloned() {
                Some(mut root) => {
                    root.ensure_map(&["spec"]).context("`spec` is not a map")?.insert("publicKey", key.pem());
                    edited.push_str(&document.rewrite(&root)?);
                }
                None => edited.push_str(document.text()),
            }
        }
        anyhow::Ok(write_whole(&path, edited.as_bytes(), 0o644)?)
    };
    edit().with_context(|| format!("cannot add the key to {}", path.display()))
}
