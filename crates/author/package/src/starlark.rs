//! Finds the faults of a Starlark handler without running it.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use funi_catalog::registry::ScriptError;
use funi_model::ScriptFault;
use funi_starlark::Place;

const PREDECLARED: [&str; 2] = ["ctx", "response"];

/// Remembers the hashes of sound scripts, so that an edit costs the check of one script and not of all.
pub fn check(source: &str) -> Vec<ScriptFault> {
    static SOUND: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
    let sound = || SOUND.lock().unwrap_or_else(PoisonError::into_inner);
    let mut hasher = DefaultHasher::new();
    hasher.write(source.as_bytes());
    if sound().contains(&hasher.finish()) {
        return Vec::new();
    }
    let faults = find_faults(source);
    if faults.is_empty() {
        sound().insert(hasher.finish());
    }
    faults
}

/// Checks the syntax and names of a configuration function. The error has its line, if that is known.
pub fn check_configuration_script(source: &str) -> Result<(), ScriptError> {
    funi_starlark::check("script", source, &["ctx", "report"]).map_err(|failure| ScriptError {
        line: failure.place.map(|place| place.line),
        message: failure.message,
    })
}

fn find_faults(source: &str) -> Vec<ScriptFault> {
    let check = |source: &str| funi_starlark::check("handler", source, &PREDECLARED);
    // A last line that names `handle` lets one pass prove that it is defined, too.
    if check(&format!("{source}\n\nhandle\n")).is_ok() {
        return Vec::new();
    }
    vec![match check(source) {
        Err(failure) => ScriptFault {
            range: failure.place.map(|place| word_at(source, &place)),
            message: failure.message,
            help: None,
        },
        Ok(()) => ScriptFault {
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
