//! The annotations that tell a function where a resource is kept, and pair its output with its input.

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
const PLACE: [&str; 5] = [PATH[0], PATH[1], INDEX[0], INDEX[1], LIST_INDENT];
const ALL: [&str; 8] = [PATH[0], PATH[1], INDEX[0], INDEX[1], LIST_INDENT, ID[0], ID[1], PACKAGE];

const ANNOTATIONS: [&str; 2] = ["metadata", "annotations"];

impl Resource {
    /// The node with annotations for its file, its position and its style of lists.
    pub fn with_place(&self) -> Node {
        let mut node = self.node.clone();
        if self.path.is_some()
            && let Some(annotations) = node.ensure_map(&ANNOTATIONS)
        {
            self.write_place(annotations);
            annotations.insert(LIST_INDENT, if self.layout().list_indent > 0 { "wide" } else { "compact" });
        }
        node
    }

    fn write_place(&self, annotations: &mut Map) {
        for (path, index) in PATH.into_iter().zip(INDEX).rev() {
            self.index.map(|value| annotations.insert(index, value.to_string()));
            self.path.as_deref().map(|value| annotations.insert(path, value));
        }
    }

    /// The node as a function gets it. `position` is the resource's among the function's items, and
    /// `root` the folder of the package that is being rendered.
    pub fn for_function(&self, position: usize, root: Option<&Path>) -> Node {
        let mut node = self.node.clone();
        if let Some(annotations) = node.ensure_map(&ANNOTATIONS) {
            self.write_place(annotations);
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

    /// Moves what the annotations of a resource from a stream say of its place into its fields.
    pub(crate) fn take_place(&mut self) -> Result<(), Error> {
        self.wide_lists = self.annotation(LIST_INDENT).is_some_and(|style| style == "wide");
        self.read_place(&self.node.clone())?;
        strip(&mut self.node, &PLACE, &Node::NULL);
        Ok(())
    }

    /// Drops the annotations with which another program paired its inputs and outputs.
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

    fn read_place(&mut self, node: &Node) -> Result<(), Error> {
        let fault = |reason| Error::file(&self.describe(), reason);
        let path = changed_twin(node, PATH, self.path.as_deref()).map_err(fault)?;
        let index =
            changed_twin(node, INDEX, self.index.map(|index| index.to_string()).as_deref()).map_err(fault)?;
        if let Some(index) = index {
            self.index =
                Some(index.parse().map_err(|_| fault(format!("the index `{index}` is no position")))?);
        }
        if let Some(path) = path {
            self.path = Some(path.into());
        }
        Ok(())
    }
}

fn annotation<'a>(node: &'a Node, key: &str) -> Option<std::borrow::Cow<'a, str>> {
    node.at(&ANNOTATIONS)?.get(key).filter(|value| !value.is_null())?.text().filter(|text| !text.is_empty())
}

/// The value of the one of two annotations that no longer says `former`.
fn changed_twin(node: &Node, keys: [&str; 2], former: Option<&str>) -> Result<Option<String>, String> {
    match keys.map(|key| annotation(node, key).filter(|value| Some(&**value) != former)) {
        [Some(new), Some(old)] if new != old => {
            Err(format!("{} is `{new}`, but {} is `{old}`", keys[0], keys[1]))
        }
        [new, old] => Ok(new.or(old).map(Into::into)),
    }
}

/// Takes `keys` out of the annotations, and leaves what `original` had of them.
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

/// The position among a function's items of the one that `output` claims to be.
pub fn claimed_position(output: &Node) -> Option<usize> {
    ID.iter().find_map(|key| annotation(output, key))?.parse::<usize>().ok()?.checked_sub(1)
}

/// For each output, the position of the input that it was. One that lost its annotations is still
/// recognized by its kind and name.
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

/// The resource that a function's `output` is. A new one belongs to `package`.
pub fn receive(mut output: Node, input: Option<&Resource>, package: &Arc<str>) -> Result<Resource, Error> {
    let mut resource = input.cloned().unwrap_or_else(|| Resource::new(output.clone(), Arc::clone(package)));
    resource.read_place(&output)?;
    strip(&mut output, &ALL, input.map_or(&Node::NULL, |input| &input.node));
    resource.node = input.map(|input| input.node.updated_to(&output)).unwrap_or(output);
    Ok(resource)
}
