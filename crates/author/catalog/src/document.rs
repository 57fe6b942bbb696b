//! The file format of a catalog: a `KRMFunctionCatalog` that also holds publishers and templates.

use anyhow::{Context, Result, anyhow, bail, ensure};
use funi_model::printable;
use funi_yaml::{Node, SourceId};
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use crate::entry::{Entry, Publisher};
use crate::{Snapshot, schema};

pub(crate) const API_VERSION: &str = "config.kubernetes.io/v1alpha1";
const LISTS: [&str; 3] = ["publishers", "krmFunctions", "functionTemplates"];
const FORMAT: &str = "funi.dev/format";
const SNAPSHOT: &str = "funi.dev/snapshot";

#[derive(Debug, Default)]
pub(crate) struct Document {
    pub name: String,
    pub snapshot: Option<Snapshot>,
    pub publishers: Vec<Publisher>,
    pub entries: Vec<Entry>,
}

/// Deserialises a YAML node, treating a null field as absent.
pub(crate) fn decode<T: DeserializeOwned>(node: &Node) -> serde_json::Result<T> {
    serde_json::from_value(schema::without_nulls(node))
}

impl Document {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let text = str::from_utf8(bytes).ok().context("it is not UTF-8 text")?;
        let line = |span: funi_yaml::Span| format!("line {}", span.line_column(text).0);
        let mut documents = funi_yaml::parse(text, SourceId::NONE)
            .map_err(|error| anyhow!("{}: {error}", line(error.span)))?;
        documents.retain(|document| !document.is_null());
        let is_catalog = |root: &Node| {
            matches!(root.get("kind").and_then(Node::as_str), Some("KRMFunctionCatalog" | "Catalog"))
        };
        let root = match &documents[..] {
            [root] if is_catalog(root) => root,
            _ => bail!("it is not one document of the kind KRMFunctionCatalog"),
        };
        let annotation = |key| root.at(&["metadata", "annotations", key]).and_then(Node::text);
        if let Some(format) = annotation(FORMAT).filter(|format| format != "1") {
            bail!("it has format {format}, and this funi reads format 1");
        }
        let mut fields = root.get("spec").and_then(Node::as_map).into_iter().flat_map(funi_yaml::Map::iter);
        if let Some((key, _)) = fields.find(|(key, _)| !LISTS.contains(&key.as_str())) {
            bail!(
                "`spec` has an unknown field `{}`; {}",
                key.as_str(),
                schema::unknown_field_hint(key.as_str(), LISTS.into_iter())
            );
        }
        let list = |key| match root.at(&["spec", key]).filter(|list| !list.is_null()) {
            Some(list) if list.as_seq().is_none() => bail!("{}: `{key}` must be a list", line(list.span())),
            list => Ok(list.map_or(&[][..], Node::elements)),
        };
        let read = |key, reader: fn(&Node) -> Result<Entry>| -> Result<Vec<_>> {
            let read = |node: &Node| finish(reader(node)?);
            list(key)?.par_iter().map(|node| read(node).with_context(|| line(node.span()))).collect()
        };
        let mut entries = read("krmFunctions", definition)?;
        entries.append(&mut read("functionTemplates", template)?);
        Ok(Self {
            name: root.at(&["metadata", "name"]).and_then(Node::text).unwrap_or_default().into(),
            snapshot: annotation(SNAPSHOT).map(|name| name.parse()).transpose()?,
            publishers: list("publishers")?
                .iter()
                .map(decode)
                .collect::<Result<_, _>>()
                .context("`publishers`")?,
            entries,
        })
    }

    /// Returns the PEM public key of the publisher who owns this catalog.
    pub(crate) fn owner_key(&self) -> Option<&str> {
        Some(&self.publishers.iter().find(|it| it.name == self.name)?.public_key)
    }

    /// Renders the part of the file that comes before [`Self::body`].
    pub(crate) fn head(name: &str, snapshot: Snapshot) -> String {
        funi_yaml::emit(&Node::from(json!({
            "apiVersion": API_VERSION,
            "kind": "KRMFunctionCatalog",
            "metadata": {"name": name, "annotations": {FORMAT: "1", SNAPSHOT: snapshot}},
        })))
    }

    pub(crate) fn body(publishers: &[Publisher], entries: &[&Entry]) -> String {
        let nodes = |templates| -> Vec<_> {
            let entries = entries.par_iter().filter(|entry| entry.is_template() == templates);
            entries.map(|entry| Node::from(json!(entry))).collect()
        };
        let spec = funi_yaml::Map::from_iter([
            ("publishers", Node::from(json!(publishers))),
            ("krmFunctions", nodes(false).into()),
            ("functionTemplates", nodes(true).into()),
        ]);
        funi_yaml::emit(&funi_yaml::Map::from_iter([("spec", spec)]).into())
    }
}

/// Parses the `spec` of a function definition. It also accepts `kind` and `runtime` at the top
/// level, where the examples of the Kubernetes catalog proposal put them.
pub(crate) fn definition(spec: &Node) -> Result<Entry> {
    let mut spec = schema::without_nulls(spec);
    let fields = spec.as_object_mut().context("a function must be a map")?;
    if let Some(kind) = fields.remove("kind") {
        fields.entry("names").or_insert(json!({"kind": kind}));
    }
    if let Some(runtime) = fields.remove("runtime") {
        let versions = fields.get_mut("versions").and_then(Json::as_array_mut);
        for version in versions.into_iter().flatten().filter_map(Json::as_object_mut) {
            version.entry("runtime").or_insert_with(|| runtime.clone());
        }
    }
    let mut entry = Entry { release: String::new(), ..serde_json::from_value(spec)? };
    ensure!(
        !entry.kind().is_empty() && !entry.versions.is_empty(),
        "a function needs `names.kind` and `versions`"
    );
    if entry.name.is_empty() {
        entry.name = kebab_case(entry.kind());
    }
    Ok(entry)
}

fn template(node: &Node) -> Result<Entry> {
    let entry = Entry { versions: Vec::new(), ..decode(node)? };
    ensure!(entry.precedence().is_some(), "a template needs a `release` such as 1.2.0");
    // `funi catalog get` uses these names as folder names.
    [&entry.publisher, &entry.name].into_iter().try_for_each(|name| funi_model::validate_name(name))?;
    Ok(entry)
}

fn finish(mut entry: Entry) -> Result<Entry> {
    ensure!(!entry.publisher.is_empty(), "`{}` has no publisher, and no entry may be anonymous", entry.name);
    let names = entry.versions.iter().map(|version| entry.api_version(version));
    for name in names.chain([entry.id(), entry.kind().into()]) {
        ensure!(printable(&name) == name && !name.contains(['\n', '\t']), "{name:?} is no name");
    }
    entry.check_files()?;
    entry.update_digest();
    Ok(entry)
}

/// Converts a kind such as `RenderHelmChart` to `render-helm-chart`.
fn kebab_case(kind: &str) -> String {
    let mut name = String::new();
    for (previous, character) in std::iter::once(' ').chain(kind.chars()).zip(kind.chars()) {
        name.extend((character.is_uppercase() && previous.is_lowercase()).then_some('-'));
        name.extend(character.to_lowercase());
    }
    name
}
