//! Finds the errors of Starlark scripts without running them.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use funi_catalog::registry::ScriptError;
use funi_model::ScriptProblem;
use funi_starlark::Place;

const PREDECLARED: [&str; 2] = ["ctx", "response"];

/// Checks a handler. Valid scripts are remembered by hash, so that a reload checks only the script
/// that was edited.
pub fn check(source: &str) -> Vec<ScriptProblem> {
    static VALID_SCRIPTS: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
    let valid_scripts = || VALID_SCRIPTS.lock().unwrap_or_else(PoisonError::into_inner);
    let mut hasher = DefaultHasher::new();
    hasher.write(source.as_bytes());
    if valid_scripts().contains(&hasher.finish()) {
        return Vec::new();
    }
    let problems = find_problems(source);
    if problems.is_empty() {
        valid_scripts().insert(hasher.finish());
    }
    problems
}

/// Checks the syntax and names of a configuration function. The error has its line, if that is known.
pub fn check_configuration_script(source: &str) -> Result<(), ScriptError> {
    funi_starlark::check("script", source, &["ctx", "report"]).map_err(|failure| ScriptError {
        line: failure.place.map(|place| place.line),
        message: failure.message,
    })
}

fn find_problems(source: &str) -> Vec<ScriptProblem> {
    let check = |source: &str| funi_starlark::check("handler", source, &PREDECLARED);
    // Appending a line that names `handle` lets the same pass check that it is defined.
    if check(&format!("{source}\n\nhandle\n")).is_ok() {
        return Vec::new();
    }
    vec![match check(source) {
        Err(failure) => ScriptProblem {
            range: failure.place.map(|place| word_at(source, &place)),
            message: failure.message,
            help: None,
        },
        Ok(()) => ScriptProblem {
            message: "the script does not define `handle`".into(),
            range: None,
            help: Some("add `def handle(request):`".into()),
        },
    }]
}

fn word_at(source: &str, place: &Place) -> Range<usize> {
    let mut lines = source.split_inclusive('\n');
    let line_start: usize = lines.by_ref().take(place.line.saturating_sub(1)).map(str::len).sum();
    let line = lines.next().unwrap_or_default().trim_end();
    let Some(column) = place.column else {
        return line_start + line.len() - line.trim_start().len()..line_start + line.len();
    };
    let start = line.char_indices().nth(column.saturating_sub(1)).map_or(line.len(), |(at, _)| at);
    let rest =
        line[start..].trim_start_matches(|character: char| character.is_alphanumeric() || character == '_');
    line_start + start..line_start + line.len() - rest.len()
}
