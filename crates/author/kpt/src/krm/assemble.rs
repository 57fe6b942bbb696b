//! Turns resources back into file contents.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use funi_yaml::{Document, Layout, Node, emit_styled};
use rayon::prelude::*;

use crate::krm::identity::list_items;
use crate::krm::source_file::is_json;
use crate::krm::{Error, File, Resource, missing_identity};

/// The change to one file.
pub struct Change {
    /// The file's path, relative to the root package.
    pub path: String,
    /// The file as it was read, or `None` if it is new.
    pub old: Option<Arc<File>>,
    /// The new text, or `None` if the file is to be deleted.
    pub new: Option<String>,
}

impl Change {
    pub fn is_needed(&self) -> bool {
        self.old.as_ref().map(|file| file.text.as_str()) != self.new.as_deref()
    }
}

/// Computes the new text of each file that holds one of `resources`, and of each of `files` that
/// used to hold a resource.
pub fn assemble(files: &[Arc<File>], resources: &[Resource]) -> Result<Vec<Change>, Error> {
    type Content<'a> = (Option<&'a Arc<File>>, Vec<&'a Resource>);
    let mut contents: BTreeMap<Cow<'_, str>, Content<'_>> =
        files.iter().map(|file| (file.path.as_str().into(), (Some(file), Vec::new()))).collect();
    for run in resources.chunk_by(|a, b| a.path == b.path && a.package == b.package) {
        contents.entry(run[0].full_path().into()).or_default().1.extend(run);
    }
    let assemble_file = |(path, (old, mut resources)): (Cow<'_, str>, Content<'_>)| {
        if resources.is_empty()
            && !old.is_some_and(|old| old.documents.iter().any(|it| holds_resource(it, &path)))
        {
            return None;
        }
        resources.sort_by_key(|resource| resource.index);
        Some(file_text(&path, old, &resources).map(|new| Change {
            path: path.into(),
            old: old.cloned(),
            new,
        }))
    };
    let contents: Vec<_> = contents.into_iter().collect();
    let changes: Vec<_> = contents.into_par_iter().with_min_len(8).filter_map(assemble_file).collect();
    changes.into_iter().collect()
}

/// Renders the resources as a plain multi-document YAML stream.
pub fn unwrapped(resources: &[Resource]) -> Result<String, Error> {
    let texts: Vec<_> =
        resources.par_iter().with_min_len(32).map(|resource| text_of(resource, None)).collect();
    let mut joined = Joined { text: String::new(), line_break: "\n", starts_with_marker: false };
    for text in texts {
        joined.push(&text?);
    }
    Ok(joined.text)
}

fn holds_resource(document: &Document, path: &str) -> bool {
    let is_resource = |node| missing_identity(node, path).is_none();
    document
        .root()
        .is_some_and(|root| list_items(root).unwrap_or(std::slice::from_ref(root)).iter().any(is_resource))
}

/// The contents of one document of the new file.
struct OutputDocument<'a> {
    /// The index of the document in the old file that this one came from.
    previous: Option<usize>,
    /// One resource, or the items of a `List`.
    resources: Vec<&'a Resource>,
}

fn output_documents<'a>(old: Option<&Arc<File>>, resources: &[&'a Resource]) -> Vec<OutputDocument<'a>> {
    let mut output_documents: Vec<OutputDocument<'_>> = Vec::with_capacity(resources.len());
    let mut lists = HashMap::new();
    for resource in resources {
        let origin =
            resource.origin.as_ref().filter(|origin| old.is_some_and(|old| Arc::ptr_eq(old, &origin.file)));
        match origin
            .filter(|origin| origin.in_list)
            .map(|origin| *lists.entry(origin.document).or_insert(output_documents.len()))
        {
            Some(list) if list < output_documents.len() => output_documents[list].resources.push(resource),
            _ => output_documents.push(OutputDocument {
                previous: origin.map(|origin| origin.document),
                resources: vec![resource],
            }),
        }
    }
    output_documents
}

fn file_text(path: &str, old: Option<&Arc<File>>, resources: &[&Resource]) -> Result<Option<String>, Error> {
    let documents = old.map_or(&[][..], |old| &old.documents);
    let is_other = |document: &Document| !holds_resource(document, path);
    let others = documents.iter().filter(|document| document.root().is_some() && is_other(document)).count();
    let output_documents = output_documents(old, resources);
    if output_documents.is_empty() && others == 0 {
        return Ok(None);
    }
    let old_text = old.map_or("", |old| &old.text);
    if is_json(path) && (output_documents.len() + others > 1 || documents.is_empty() && !old_text.is_empty())
    {
        return Err(Error::file(path, "a JSON file has room for one document only"));
    }
    let crlf = old_text.split_inclusive('\n').next().is_some_and(|line| line.ends_with("\r\n"));
    let document_text = |output: &OutputDocument<'_>| match (
        output.previous.map(|previous| &documents[previous]),
        output.resources[0],
    ) {
        (Some(list), first) if first.document().is_none() => list_text(list, path, &output.resources),
        (Some(_), resource) => text_of(resource, None).map(Cow::into_owned),
        (None, resource) => {
            let text = text_of(resource, Some(is_json(path)))?.replace("\r\n", "\n");
            Ok(if crlf { text.replace('\n', "\r\n") } else { text })
        }
    };
    let texts: Vec<_> = output_documents.par_iter().with_min_len(32).map(document_text).collect();

    let body = old_text.trim_start_matches('\u{feff}');
    let line_break = if crlf { "\r\n" } else { "\n" };
    let text = String::with_capacity(old_text.len() + old_text.len() / 4);
    let mut joined = Joined { text, line_break, starts_with_marker: has_marker(body) };
    // A document that is not a resource stays in front of the resource that it preceded.
    let mut passed = 0;
    let last_kept = output_documents.iter().rposition(|output| output.previous.is_some());
    for (position, (output, text)) in output_documents.iter().zip(texts).enumerate() {
        let until = if Some(position) > last_kept { documents.len() } else { output.previous.unwrap_or(0) }
            .max(passed);
        documents[passed..until].iter().filter(|it| is_other(it)).for_each(|other| joined.push(other.text()));
        passed = until;
        joined.push(&text?);
    }
    documents[passed..].iter().filter(|it| is_other(it)).for_each(|other| joined.push(other.text()));
    joined.text.insert_str(0, &old_text[..old_text.len() - body.len()]);
    Ok(Some(joined.text))
}

/// Returns the resource's original text with its new values. It emits fresh text if there is no
/// original, or if `json` asks for the other format.
fn text_of(resource: &Resource, json: Option<bool>) -> Result<Cow<'_, str>, Error> {
    let fits = |layout: Layout| json.is_none_or(|json| json == layout.json);
    match resource.document() {
        Some(document) if json.is_none() || fits(document.layout()) => document
            .rewrite(&resource.node)
            .map_err(|error| Error::file(&resource.describe(), error.to_string())),
        _ if json == Some(true) => Ok(emit_styled(&resource.node, Layout::JSON).into()),
        _ => Ok(emit_styled(
            &resource.node,
            Some(resource.layout()).filter(|it| !it.json).unwrap_or(Layout::COMPACT),
        )
        .into()),
    }
}

fn list_text(list: &Document, path: &str, resources: &[&Resource]) -> Result<String, Error> {
    let mut root = list.root().cloned().unwrap_or_default();
    let mut items: Vec<Node> = resources.iter().map(|resource| resource.node.clone()).collect();
    for (index, other) in list_items(&root).unwrap_or_default().iter().enumerate() {
        if missing_identity(other, path).is_some() {
            items.insert(index.min(items.len()), other.clone());
        }
    }
    if let Some(map) = root.as_map_mut() {
        map.get_or_insert("items").set(items);
    }
    Ok(list.rewrite(&root).map_err(|error| Error::file(path, error.to_string()))?.into_owned())
}

fn has_marker(text: &str) -> bool {
    text.strip_prefix("---").is_some_and(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace))
}

/// Joins documents, and adds the separators that they need.
struct Joined {
    text: String,
    line_break: &'static str,
    /// Whether the first document keeps a `---`.
    starts_with_marker: bool,
}

impl Joined {
    fn push(&mut self, document: &str) {
        if self.text.is_empty() {
            let bare = ["---\n", "---\r\n"].iter().find_map(|marker| document.strip_prefix(marker));
            self.text.push_str(
                bare.filter(|bare| !self.starts_with_marker && !bare.is_empty()).unwrap_or(document),
            );
            return;
        }
        if !self.text.ends_with(['\n', '\r']) {
            self.text.push_str(self.line_break);
        }
        let is_closed = || self.text.lines().next_back().is_some_and(|line| line.starts_with("..."));
        if !has_marker(document) && !is_closed() {
            let has_directive = document
                .lines()
                .find(|line| !line.starts_with('#'))
                .is_some_and(|line| line.starts_with('%'));
            self.text.extend([if has_directive { "..." } else { "---" }, self.line_break]);
        }
        self.text.push_str(document);
    }
}
