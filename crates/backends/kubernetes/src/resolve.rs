//! Resolves one Function, with the model that `funi up` uses.

use funi_model::{Diagnostic, Id, StarlarkCheck, Workload, resolve_remote};
use serde_json::Value;

pub(crate) struct Resolved {
    pub workload: Workload,
    /// JSON that resolves to the same workload with nothing beside it.
    pub document: String,
    pub warnings: Vec<String>,
}

/// `documents` are the Function and what it may refer to, as JSON. The error has a line for each fault.
pub(crate) fn resolve(id: &Id, documents: &[String], check: StarlarkCheck) -> Result<Resolved, String> {
    let documents: Result<Vec<Value>, _> = documents.iter().map(|text| serde_json::from_str(text)).collect();
    let documents = documents.map_err(|error| error.to_string())?;
    let mut resolution = resolve_remote(documents.iter().map(|document| (id.name.as_str(), document)), check);
    let own = ["Function", "FunctionRun"].map(|kind| format!("{kind} {}", id.name));
    let subject = |found: &Diagnostic| {
        found.location.as_ref()?.resource.clone().filter(|subject| !own.contains(subject))
    };
    let line = |found: &Diagnostic| {
        subject(found).map_or_else(String::new, |subject| subject + ": ") + &found.summary()
    };
    let (errors, warnings): (Vec<_>, Vec<_>) =
        resolution.diagnostics.iter().partition(|found| found.is_error());

    let declared =
        resolution.functions.pop().or(resolution.runs.pop()).filter(|declared| declared.workload.id == *id);
    let Some((declared, document)) = declared.zip(resolution.output.resources().next()) else {
        return Err(errors.into_iter().map(line).collect::<Vec<_>>().join("\n"));
    };
    // All components of the namespace are given, and other Functions may use them.
    let is_component =
        |found: &Diagnostic| subject(found).is_some_and(|subject| !subject.starts_with("Function"));
    Ok(Resolved {
        workload: declared.workload,
        document: serde_json::to_string(&document).map_err(|error| error.to_string())?,
        warnings: warnings.into_iter().filter(|found| !is_component(found)).map(line).collect(),
    })
}
