//! Selects fields. Every built-in's own notation for paths is read into these steps.

use std::fmt::Write;

use anyhow::{Result, ensure};
use funi_yaml::{Map, Node, Value};
use regex::Regex;

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Key(String),
    /// A list's element, or a map's key of these digits.
    Index(usize),
    AnyKey,
    AnyElement,
    AnyChild,
    /// The elements whose field `key` matches, or that match themselves if `key` is empty.
    Where {
        key: String,
        value: String,
        pattern: Option<Regex>,
    },
    /// Through as many lists as there are, or none.
    Lists,
    /// Through as many maps and lists as there are, or none.
    AnyDepth,
}

/// The steps that a walk may take next, one bit for each. The bit after the last marks a match.
type States = u128;

#[derive(Clone, Debug)]
pub(crate) struct FieldPath {
    steps: Vec<Step>,
    /// The first step that makes the field that it does not find.
    creates_from: usize,
    /// Whether a key with dots counts as a key for each of its parts.
    splits_keys: bool,
}

/// Is given a field and its path, as in `spec.ports[0].name`, and may return a new value for it.
pub(crate) type Visitor<'a> = dyn FnMut(&Node, &str) -> Result<Option<Node>> + 'a;

impl FieldPath {
    pub(crate) fn new(steps: Vec<Step>) -> Result<Self> {
        ensure!(steps.len() < States::BITS as usize, "a field path has too many parts");
        Ok(Self { steps, creates_from: usize::MAX, splits_keys: false })
    }

    /// Every value, at any depth.
    pub(crate) fn everything() -> Self {
        Self { steps: vec![Step::AnyDepth], creates_from: usize::MAX, splits_keys: false }
    }

    /// Makes missing fields, from the step at `position` on. The visitor sees them as null.
    pub(crate) fn creating_from(self, position: usize) -> Self {
        Self { creates_from: position, ..self }
    }

    pub(crate) fn splitting_keys(self) -> Self {
        Self { splits_keys: true, ..self }
    }

    /// Visits each selected field. Maps and lists are copied only on the way to a new value.
    pub(crate) fn update(&self, root: &mut Node, visitor: &mut Visitor<'_>) -> Result<()> {
        let mut walk = Walk { path: self, trail: String::with_capacity(64), visitor };
        if let Some(new) = walk.node(root, self.reach(1))? {
            *root = new;
        }
        Ok(())
    }

    pub(crate) fn find(&self, root: &Node) -> Vec<Node> {
        let mut found = Vec::new();
        // This visitor never fails.
        _ = self.update(&mut root.clone(), &mut |field, _| {
            found.push(field.clone());
            Ok(None)
        });
        found
    }

    fn active(&self, mut states: States) -> impl Iterator<Item = (usize, &Step)> {
        std::iter::from_fn(move || {
            let position = states.trailing_zeros() as usize;
            states &= states.wrapping_sub(1);
            Some((position, self.steps.get(position)?))
        })
    }

    /// Adds the states that follow steps which may be skipped.
    fn reach(&self, states: States) -> States {
        self.active(states).fold(states, |states, (position, _)| {
            let skipped =
                self.steps[position..].iter().take_while(|step| matches!(step, Step::Lists | Step::AnyDepth));
            states | ((2 << skipped.count()) - 1) << position
        })
    }

    /// The states at a child, which `passes` a step or `stays` at it.
    fn advance(&self, states: States, passes: impl Fn(&Step) -> bool, stays: fn(&Step) -> bool) -> States {
        let next =
            |(position, step)| (States::from(passes(step)) << 1 | States::from(stays(step))) << position;
        self.reach(self.active(states).map(next).fold(0, |all, some| all | some))
    }

    fn at_key(&self, states: States, key: &str) -> States {
        let at_part = |states, part: &str| {
            let passes = |step: &Step| match step {
                Step::Key(wanted) => wanted == part,
                Step::Index(wanted) => part.parse() == Ok(*wanted),
                _ => matches!(step, Step::AnyKey | Step::AnyChild),
            };
            self.advance(states, passes, |step| matches!(step, Step::AnyDepth))
        };
        if self.splits_keys { key.split('.').fold(states, at_part) } else { at_part(states, key) }
    }

    fn at_element(&self, states: States, index: usize, element: &Node) -> States {
        let passes = |step: &Step| match step {
            Step::Index(wanted) => *wanted == index,
            Step::Where { key, value, pattern } => {
                let text = if key.is_empty() { Some(element) } else { element.get(key) }.and_then(Node::text);
                text.is_some_and(|text| {
                    text == *value || pattern.as_ref().is_some_and(|it| it.is_match(&text))
                })
            }
            _ => matches!(step, Step::AnyElement | Step::AnyChild),
        };
        self.advance(states, passes, |step| matches!(step, Step::AnyDepth | Step::Lists))
    }
}

struct Walk<'a, 'v> {
    path: &'a FieldPath,
    trail: String,
    visitor: &'a mut Visitor<'v>,
}

impl Walk<'_, '_> {
    fn node(&mut self, node: &Node, states: States) -> Result<Option<Node>> {
        let path = self.path;
        let mut new = if states >> path.steps.len() == 1 { (self.visitor)(node, &self.trail)? } else { None };
        if path.active(states).next().is_none() {
            return Ok(new);
        }
        let current = new.clone().unwrap_or_else(|| node.clone());
        let mut found = false;
        match current.value() {
            Value::Map(map) => {
                for (index, (key, child)) in map.iter().enumerate() {
                    let states = path.at_key(states, key);
                    found |= states != 0;
                    if let Some(child) = self.child(Err(key), child, states)?
                        && let Some(map) = new.get_or_insert_with(|| current.clone()).as_map_mut()
                    {
                        map.set_at(index, child);
                    }
                }
            }
            Value::Seq(seq) => {
                for (index, child) in seq.iter().enumerate() {
                    let states = path.at_element(states, index, child);
                    found |= states != 0;
                    if let Some(child) = self.child(Ok(index), child, states)?
                        && let Some(seq) = new.get_or_insert_with(|| current.clone()).as_seq_mut()
                    {
                        seq[index] = child;
                    }
                }
            }
            _ => {}
        }
        match path.active(states).last() {
            Some((position, step)) if !found && position >= path.creates_from => {
                Ok(self.create(current, step, path.reach(2 << position))?.or(new))
            }
            _ => Ok(new),
        }
    }

    /// `parent` with the child that `step` names, if the visitor gives something below it a value.
    fn create(&mut self, mut parent: Node, step: &Step, states: States) -> Result<Option<Node>> {
        let length = parent.elements().len();
        let takes_elements = parent.is_null() || parent.as_seq().is_some();
        let seed = match step {
            Step::Key(key) if parent.is_null() || parent.as_map().is_some() => {
                let child = self.child(Err(key), &Node::NULL, states)?;
                return Ok(child.map(|child| {
                    parent.ensure_map(&[]).map(|map| map.insert(key.as_str(), child));
                    parent
                }));
            }
            Step::Index(index) if takes_elements && *index == length => Node::NULL,
            Step::Where { key, value, .. } if takes_elements && key.is_empty() => value.as_str().into(),
            Step::Where { key, value, .. } if takes_elements => {
                Map::from_iter([(key.as_str(), value.as_str())]).into()
            }
            _ => return Ok(None),
        };
        let Some(element) = self.child(Ok(length), &seed, states)? else { return Ok(None) };
        parent.set(parent.elements().iter().cloned().chain([element]).collect::<Vec<_>>());
        Ok(Some(parent))
    }

    /// Walks a child, which has an index or else a key.
    fn child(&mut self, place: Result<usize, &str>, child: &Node, states: States) -> Result<Option<Node>> {
        if states == 0 {
            return Ok(None);
        }
        let length = self.trail.len();
        match place {
            Ok(index) => write!(self.trail, "[{index}]")?,
            Err(key) => self.trail.extend([if length == 0 { "" } else { "." }, key]),
        }
        let new = self.node(child, states);
        self.trail.truncate(length);
        new
    }
}

/// `field` with another value, in its place and with its comment.
pub(crate) fn with_value(field: &Node, value: impl Into<Node>) -> Node {
    let mut new = field.clone();
    new.set(value);
    new
}

/// `field` with the value that `text` means there. Quotes keep it a string, and so does a field
/// that Kubernetes allows only strings in.
pub(crate) fn with_text(field: &Node, trail: &str, text: &str) -> Node {
    let is_string = text.is_empty()
        || field.as_str().is_some() && field.style() != funi_yaml::Style::Plain
        || (field.as_str().is_some() || field.is_null()) && takes_only_strings(trail);
    if is_string {
        return with_value(field, text);
    }
    let boolean = funi_yaml::old_boolean(text).and_then(|value| with_boolean(field, value));
    boolean.unwrap_or_else(|| with_value(field, Node::plain(text)))
}

/// `field` with this value, if Kubernetes reads it as a boolean. Set as text, `no` would be written
/// in quotes, which Kubernetes refuses there.
pub(crate) fn with_boolean(field: &Node, value: bool) -> Option<Node> {
    let current = field.as_bool().or(field.as_old_boolean())?;
    Some(if current == value { field.clone() } else { with_value(field, value) })
}

fn takes_only_strings(trail: &str) -> bool {
    const MAPS: [&str; 5] =
        ["metadata.labels.", "metadata.annotations.", ".matchLabels.", ".nodeSelector.", "spec.selector."];
    let list_of = |trail: &str| {
        trail
            .strip_suffix(']')
            .and_then(|trail| Some(trail.rsplit_once('[')?.0.rsplit('.').next()?.to_owned()))
    };
    MAPS.iter().any(|map| trail.contains(map))
        || ["data.", "stringData."].iter().any(|map| trail.starts_with(map))
        || ["metadata.name", "metadata.namespace"].iter().any(|field| trail.ends_with(field))
        || matches!(list_of(trail).as_deref(), Some("args" | "command"))
        || trail.strip_suffix(".value").and_then(list_of).as_deref() == Some("env")
}
