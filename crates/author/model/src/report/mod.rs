//! Collects faults while resolving goes on, and turns them into diagnostics at the end.

mod diagnostic;
mod locate;

use std::collections::HashSet;

pub use self::diagnostic::{Diagnostic, Location, Severity};
pub(crate) use self::locate::{Lines, may_hold_secret, push_key};
use crate::source::Span;
use crate::tree::{Fill, Given, Value};

/// Something that a fault can point at.
pub(crate) trait Site {
    fn span(&self) -> &Span;
    fn fills(&self) -> &[Fill];
}

impl Site for Span {
    fn span(&self) -> &Span {
        self
    }

    fn fills(&self) -> &[Fill] {
        &[]
    }
}

impl Site for Value {
    fn span(&self) -> &Span {
        &self.span
    }

    fn fills(&self) -> &[Fill] {
        self.fills()
    }
}

/// A diagnostic that has only spans so far. Its file, line and field are found from them at the end.
#[derive(Clone, Debug)]
#[must_use]
pub(crate) struct Fault {
    severity: Severity,
    message: String,
    /// Whether `message` lacks its subject, which is the field.
    is_predicate: bool,
    span: Span,
    /// The value that `span` is a part of, if it is not one itself.
    within: Option<Span>,
    labels: Vec<(Span, String)>,
    help: Option<String>,
    /// The name of the function that was being resolved.
    context: Option<Span>,
}

impl Fault {
    /// Points at the values of any parameters in `site` too.
    pub(crate) fn error(site: &impl Site, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            message: message.into(),
            is_predicate: false,
            span: site.span().clone(),
            labels: site.fills().iter().map(fill_label).collect(),
            within: None,
            help: None,
            context: None,
        }
    }

    pub(crate) fn warning(site: &impl Site, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(site.span(), message) }
    }

    pub(crate) fn unsupported(site: &impl Site, reason: &str) -> Self {
        Self { is_predicate: true, ..Self::warning(site, format!("has no effect: {reason}")) }
    }

    pub(crate) fn mismatch(value: &Value, expected: &str) -> Self {
        Self::error(value, format!("expected {expected}, found {}", value.describe()))
    }

    pub(crate) fn label(mut self, site: &impl Site, text: impl Into<String>) -> Self {
        self.labels.push((site.span().clone(), text.into()));
        self.labels.extend(site.fills().iter().map(fill_label));
        self
    }

    pub(crate) fn within(self, value: &Span) -> Self {
        Self { within: Some(value.clone()), ..self }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Replaces the help if one of the candidates is close to the word.
    pub(crate) fn suggest<'a>(self, word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        match closest(word, candidates) {
            Some(meant) => self.help(format!("did you mean `{meant}`?")),
            None => self,
        }
    }
}

fn fill_label(fill: &Fill) -> (Span, String) {
    let how = if fill.given == Given::Default { "has this default" } else { "is set here" };
    (fill.span.clone(), format!("parameter `{}` {how}", fill.name))
}

/// The candidate that `word` is most likely a misspelling of.
pub(crate) fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST: usize = 128;
    let word = (word.len() <= LONGEST).then(|| word.to_lowercase())?;
    let allowed = (word.len() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= allowed)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}

/// Keeps each fault once, however many Functions meet it in their template.
#[derive(Default)]
pub(crate) struct Faults {
    kept: Vec<Fault>,
    seen: HashSet<(Span, String, Vec<Span>)>,
    failures: usize,
    pub context: Option<Span>,
}

impl Faults {
    pub(crate) fn add(&mut self, fault: Fault) {
        if fault.severity == Severity::Error {
            self.fail();
        }
        let labels = fault.labels.iter().map(|(span, _)| span.clone()).collect();
        if self.seen.insert((fault.span.clone(), fault.message.clone(), labels)) {
            self.kept.push(Fault { context: self.context.clone(), ..fault });
        }
    }

    /// Adds the fault, and returns what stands for the value from now on.
    pub(crate) fn reject(&mut self, value: &Value, fault: Fault) -> Value {
        self.add(fault);
        value.to_invalid()
    }

    /// Counts a failure whose cause is reported elsewhere.
    pub(crate) fn fail(&mut self) {
        self.failures += 1;
    }

    /// Grows with each error, repeated ones included.
    pub(crate) fn failures(&self) -> usize {
        self.failures
    }

    /// Whether to search all the package's names for a suggestion. Doing so for each of thousands of faults
    /// would take quadratic time.
    pub(crate) fn affords_search(&self) -> bool {
        self.failures < 100
    }

    /// In the order of files and lines. `documents` are the trees that the spans came from.
    pub(crate) fn finish(self, documents: &[Value]) -> Vec<Diagnostic> {
        locate::diagnostics(self.kept, documents)
    }
}
