//! Adds a function to a stack file, without changing any other byte of it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use funi_yaml::{Document, Map, Node, SourceId};

const NAMES: [&str; 2] = ["stack.yaml", "stack.yml"];
const START: &str = "version: 1.0\nprovider:\n  name: openfaas\n";

/// Returns the stack file in the working folder, if there is one.
pub(crate) fn stack_file() -> Option<PathBuf> {
    NAMES.map(PathBuf::from).into_iter().find(|path| path.exists())
}

pub(crate) struct Stack {
    pub(crate) path: PathBuf,
    text: Arc<String>,
    documents: Vec<Document>,
}

impl Stack {
    /// Reads a stack file. A missing file counts as a stack without functions.
    pub(crate) fn read(path: Option<PathBuf>) -> anyhow::Result<Self> {
        let path = path.unwrap_or_else(|| NAMES[0].into());
        let mut text = match fs_err::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            text => text?,
        };
        let parse = |text: &str| {
            Document::read_all(&Arc::new(text.to_owned()), SourceId(0))
                .with_context(|| format!("cannot read {}", path.display()))
        };
        if parse(&text)?.iter().filter_map(Document::root).all(Node::is_null) {
            let is_ended = text.trim_start_matches('\u{feff}').is_empty() || text.ends_with('\n');
            text.extend([if is_ended { "" } else { "\n" }, START]);
        }
        Ok(Self { documents: parse(&text)?, text: Arc::new(text), path })
    }

    pub(crate) fn folder(&self) -> io::Result<PathBuf> {
        Ok(std::path::absolute(&self.path)?.parent().unwrap_or(Path::new("/")).to_owned())
    }

    /// Returns the name and repository of each item of `configuration.templates` that has both.
    pub(crate) fn template_sources(&self) -> impl Iterator<Item = (String, String)> {
        let lists =
            self.documents.iter().filter_map(|document| document.root()?.at(&["configuration", "templates"]));
        let text = |template: &Node, key| {
            let written = template.get(key)?.text()?;
            let expanded = funi_model::expand_variables(&written, &|name| std::env::var(name).ok());
            Some(expanded.unwrap_or_else(|| written.into_owned())).filter(|text| !text.is_empty())
        };
        lists
            .flat_map(Node::elements)
            .filter_map(move |template| text(template, "name").zip(text(template, "source")))
    }

    /// Returns the file's text with a function added.
    pub(crate) fn with(&self, name: &str, entry: Map) -> anyhow::Result<String> {
        let file = self.path.display();
        let is_stack =
            |document: &Document| document.root().is_some_and(|root| root.get("provider").is_some());
        let position =
            self.documents.iter().position(is_stack).with_context(|| format!("{file} is no stack file"))?;
        let mut root = self.documents[position].root().cloned().unwrap_or_default();
        let functions =
            root.ensure_map(&["functions"]).with_context(|| format!("`functions` of {file} is no map"))?;
        ensure!(!functions.contains_key(name), "{file} has a function `{name}` already");
        functions.insert(name, entry);
        let edited = self.documents[position].rewrite(&root)?;
        let mark = if self.text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
        let parts = self
            .documents
            .iter()
            .enumerate()
            .map(|(index, own)| if index == position { &edited } else { own.text() });
        Ok(std::iter::once(mark).chain(parts).collect())
    }
}
