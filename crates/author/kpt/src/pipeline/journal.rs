//! Records what the functions reported, for the terminal and for `results.yaml`.

use std::fmt::Write;
use std::time::Duration;

use funi_yaml::{Layout, Map, Node, emit_styled};

use crate::krm::{Finding, Resource, Severity};
use crate::pipeline::function::{Function, Runner};

/// The error for a failed function. The journal has already reported the details.
#[derive(Debug, thiserror::Error)]
#[error("the function {function:?} failed{}", reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default())]
pub struct Failed {
    function: String,
    reason: Option<String>,
}

/// The outcome of one function.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) code: i32,
    pub(crate) findings: Vec<Finding>,
    pub(crate) stderr: String,
}

pub struct Journal<'a> {
    /// Receives progress messages as they happen. Without a listener, they are buffered in `text`.
    listener: Option<&'a (dyn Fn(&str) + Sync)>,
    text: String,
    steps: Vec<(Function, Report)>,
}

impl<'a> Journal<'a> {
    pub fn new(listener: Option<&'a (dyn Fn(&str) + Sync)>) -> Self {
        Self { listener, text: String::new(), steps: Vec::new() }
    }

    pub fn say(&mut self, lines: &str) {
        match self.listener {
            Some(listener) => listener(lines),
            None => self.text.push_str(lines),
        }
    }

    /// Appends the buffered messages and the steps of a journal that had no listener.
    pub(crate) fn append(&mut self, other: Journal<'_>) {
        self.say(&other.text);
        self.steps.extend(other.steps);
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    /// Sorts `resources` as kpt would print them after these functions. The functions skip this
    /// sort, because it does not affect files.
    pub fn order(&self, resources: &mut [Resource]) {
        if self.steps.iter().any(|(function, _)| function.sorts_its_output()) {
            resources
                .sort_by_cached_key(|it| [it.api_version(), it.kind(), it.namespace(), it.name()].join(" "));
        }
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.steps.iter().flat_map(|(_, report)| &report.findings)
    }

    /// Returns what each function wrote to standard error.
    pub fn logs(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().map(|(_, report)| report.stderr.as_str())
    }

    pub(crate) fn finished(
        &mut self,
        function: &Function,
        report: Report,
        took: Duration,
    ) -> Result<(), Failed> {
        let verdict = if report.code == 0 { "PASS" } else { "FAIL" };
        let mut text = format!("[{verdict}] {:?} in {}ms\n", function.name, took.as_millis());
        text.extend((!report.findings.is_empty()).then_some("  Results:\n"));
        report.findings.iter().for_each(|finding| _ = writeln!(text, "    {finding}"));
        text.extend((!report.stderr.is_empty()).then_some("  Stderr:\n"));
        text.extend(report.stderr.lines().flat_map(|line| ["    ", line, "\n"]));
        let failure = (report.code != 0).then(|| {
            text.extend(["  Exit code: ", &report.code.to_string(), "\n"]);
            let error = report.findings.iter().find(|finding| finding.severity == Severity::Error);
            let reason = error.map(|it| it.message.as_str()).or(report.stderr.trim_end().lines().next_back());
            Failed { function: function.name.clone(), reason: reason.map(String::from) }
        });
        self.say(&text);
        self.steps.push((function.clone(), report));
        failure.map_or(Ok(()), Err)
    }

    /// Renders the results as a `FunctionResultList`.
    pub fn results(&self, failed: bool) -> String {
        let item = |(function, report): &(Function, Report)| {
            let key = if matches!(function.runner, Runner::Program(_)) { "exec" } else { "image" };
            let mut item = Map::from_iter([(key, function.name.as_str())]);
            if !report.stderr.is_empty() {
                item.insert("stderr", report.stderr.as_str());
            }
            item.insert("exitCode", report.code);
            if !report.findings.is_empty() {
                item.insert("results", report.findings.iter().map(Finding::to_node).collect::<Vec<_>>());
            }
            Node::from(item)
        };
        let list = Map::from_iter([
            ("apiVersion", Node::from("kpt.dev/v1")),
            ("kind", "FunctionResultList".into()),
            ("metadata", Map::from_iter([("name", "fnresults")]).into()),
            ("exitCode", i32::from(failed).into()),
            ("items", self.steps.iter().map(item).collect::<Vec<_>>().into()),
        ]);
        emit_styled(&list.into(), Layout::WIDE)
    }
}
