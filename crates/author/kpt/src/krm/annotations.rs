//! The annotations that tell a function where each resource is stored, and that match its outputs
//! to its inputs.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;

use funi_yaml::{Map, Node};

use crate::krm::{Error, Resource};

const PATH: [&str; 2] = ["internal.config.kubernetes.io/path", "config.kubernetes.io/path"];
const INDEX: [&str; 2] = ["internal.config.kubernetes.io/index", "config.kubernetes.io/index"];
const ID: [&str; 2] = ["internal.config.kubernetes.io/id", "config.k8s.io/id"];
const LIST_INDENT: &str = "internal.config.kubernetes.io/seqindent";
const PACKAGE: &str = "internal.config.kubernetes.io/package-path";
const LOCATION: [&str; 5] = [PATH[0], PATH[1], INDEX[0], INDEX[1], LIST_INDENT];
const ALL: [&str; 8] = [PATH[0], PATH[1], INDEX[0], INDEX[1], LIST_INDENT, ID[0], ID[1], PACKAGE];

const ANNOTATIONS: [&str; 2] = ["metadata", "annotations"];

impl Resource {
    /// Returns the node with annotations for its file, its index in that file and its list
    /// indentation.
    pub fn with_location(&self) -> Node {
        let mut node = self.node.clone();
        if self.path.is_some()
            && let Some(annotations) = node.ensure_map(&ANNOTATIONS)
        {
            self.write_location(annotations);
            annotations.insert(LIST_INDENT, if self.layout().list_indent > 0 { "wide" } else { "compact" });
        }
        node
    }

    fn write_location(&self, annotations: &mut Map) {
        for (path, index) in PATH.into_iter().zip(INDEX).rev() {
            self.index.map(|value| annotations.insert(index, value.to_string()));
            self.path.as_deref().map(|value| annotations.insert(path, value));
        }
    }

    /// Returns the node as a function receives it. `position` is its index among the function's
    /// items, and `root` is the folder of the package being rendered.
    pub fn for_function(&self, position: usize, root: Option<&Path>) -> Node {
        let mut node = self.node.clone();
        if let Some(annotations) = node.ensure_map(&ANNOTATIONS) {
            self.write_location(annotations);
            for key in ID {
                annotations.insert(key, (position + 1).to_string());
            }
            if let Some(root) = root {
                annotations
                    .insert(PACKAGE, root.join(&*self.package).to_string_lossy().trim_end_matches('/'));
            }
        }
        node
    }

    /// Moves the location annotations of a resource that came from a stream into the fields of
    /// `self`.
    pub(crate) fn take_location(&mut self) -> Result<(), Error> {
        self.wide_lists = self.annotation(LIST_INDENT).is_some_and(|style| style == "wide");
        self.read_location(&self.node.clone())?;
        strip(&mut self.node, &LOCATION, &Node::NULL);
        Ok(())
    }

    /// Removes the ID annotations that another program added to match its inputs and outputs.
    pub fn forget_ids(&mut self) {
        const BOOKKEEPING: [&str; 5] = [
            ID[0],
            ID[1],
            PACKAGE,
            "internal.config.kubernetes.io/kpt-resource-id",
            "internal.config.kubernetes.io/annotations-migration-resource-id",
        ];
        strip(&mut self.node, &BOOKKEEPING, &Node::NULL);
    }

    fn read_location(&mut self, node: &Node) -> Result<(), Error> {
        let invalid = |reason: String| Error::file(&self.describe(), reason);
        let conflict = |conflict: Conflict| invalid(conflict.to_string());
        let path = changed_annotation(node, PATH, self.path.as_deref()).map_err(conflict)?;
        let index = changed_annotation(node, INDEX, self.index.map(|index| index.to_string()).as_deref())
            .map_err(conflict)?;
        if let Some(index) = index {
            self.index =
                Some(index.parse().map_err(|_| invalid(format!("the index `{index}` is no position")))?);
        }
        if let Some(path) = path {
            self.path = Some(path.into());
        }
        Ok(())
    }
}

/// An annotation and its legacy equivalent were changed to different values.
#[derive(Debug, thiserror::Error)]
#[error("{} is `{}`, but {} is `{}`", keys[0], values[0], keys[1], values[1])]
struct Conflict {
    keys: [&'static str; 2],
    values: [String; 2],
}

fn annotation<'a>(node: &'a Node, key: &str) -> Option<std::borrow::Cow<'a, str>> {
    node.at(&ANNOTATIONS)?.get(key).filter(|value| !value.is_null())?.text().filter(|text| !text.is_empty())
}

/// Returns the new value if either an annotation or its legacy equivalent differs from `previous`.
/// It is an error if both changed and they disagree.
fn changed_annotation(
    node: &Node,
    keys: [&'static str; 2],
    previous: Option<&str>,
) -> Result<Option<String>, Conflict> {
    match keys.map(|key| annotation(node, key).filter(|value| Some(&**value) != previous)) {
        [Some(new), Some(old)] if new != old => Err(Conflict { keys, values: [new.into(), old.into()] }),
        [new, old] => Ok(new.or(old).map(Into::into)),
    }
}

/// Removes `keys` from the annotations, except that those present in `original` get their original
/// values back.
fn strip(node: &mut Node, keys: &[&str], original: &Node) {
    let own = original.at(&ANNOTATIONS);
    let has_any = |annotations: &Map| annotations.keys().any(|key| keys.contains(&key.as_str()));
    if !node.at(&ANNOTATIONS).and_then(Node::as_map).is_some_and(has_any) {
        return;
    }
    let Some(metadata) = node.get_mut("metadata").and_then(Node::as_map_mut) else { return };
    let Some(annotations) = metadata.get_mut("annotations").and_then(Node::as_map_mut) else { return };
    annotations.retain(|key, value| {
        !keys.contains(&key.as_str())
            || own.and_then(|own| own.get(key)).map(|own| *value = own.clone()).is_some()
    });
    if !annotations.is_empty() {
        return;
    }
    match own.filter(|own| own.as_map().is_none_or(Map::is_empty)) {
        Some(empty) => _ = metadata.insert("annotations", empty.clone()),
        None => _ = metadata.remove("annotations"),
    }
    if metadata.is_empty() && original.get("metadata").is_none() {
        node.as_map_mut().map(|map| map.remove("metadata"));
    }
}

/// Returns the input position that the ID annotation of `output` names.
pub fn claimed_position(output: &Node) -> Option<usize> {
    ID.iter().find_map(|key| annotation(output, key))?.parse::<usize>().ok()?.checked_sub(1)
}

/// Returns, for each output, the position of the input that it came from. An output that lost its
/// annotations is matched by kind and name.
pub fn pair(inputs: &[Resource], outputs: &[Node]) -> Vec<Option<usize>> {
    let claim = |output| claimed_position(output).filter(|position| *position < inputs.len());
    let mut partners: Vec<_> = outputs.iter().map(claim).collect();
    for compared in [3, 2] {
        if !partners.contains(&None) {
            break;
        }
        let identity = |node: &Node| -> Vec<_> {
            let fields = [&["kind"][..], &["metadata", "name"], &["metadata", "namespace"]];
            fields[..compared]
                .iter()
                .map(|keys| node.at(keys).and_then(Node::text).map(String::from))
                .collect()
        };
        let mut unclaimed = vec![true; inputs.len()];
        partners.iter().flatten().for_each(|position| unclaimed[*position] = false);
        let mut waiting: HashMap<_, VecDeque<_>> = HashMap::new();
        for (position, input) in inputs.iter().enumerate().filter(|(position, _)| unclaimed[*position]) {
            waiting.entry(identity(&input.node)).or_default().push_back(position);
        }
        for (partner, output) in partners.iter_mut().zip(outputs).filter(|(partner, _)| partner.is_none()) {
            *partner = waiting.get_mut(&identity(output)).and_then(VecDeque::pop_front);
        }
    }
    partners
}

/// Converts a function's output back into a resource. A new resource belongs to `package`.
pub fn receive(mut output: Node, input: Option<&Resource>, package: &Arc<str>) -> Result<Resource, Error> {
    let mut resource = input.cloned().unwrap_or_else(|| Resource::new(output.clone(), Arc::clone(package)));
    resource.read_location(&output)?;
    strip(&mut output, &ALL, input.map_or(&Node::NULL, |input| &input.node));
    resource.node = input.map(|input| input.node.updated_to(&output)).unwrap_or(output);
    Ok(resource)
}
