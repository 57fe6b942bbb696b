//! Templates that come from catalogs. Each has a namespace of its own, which holds its components too.

use std::path::PathBuf;
use std::sync::Arc;

use crate::report::{Fault, Faults};
use crate::resource::Resource;
use crate::source::Source;
use crate::tree::Value;
use crate::workload::Id;

/// On a Kptfile or a Function: the catalogs that it needs.
pub const CATALOGS_ANNOTATION: &str = "funi.dev/catalogs";

/// What a `functionRef` asks of the catalogs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wanted {
    /// `PUBLISHER/ENTRY`.
    pub name: String,
    pub version: Option<String>,
    /// The Function's own [`CATALOGS_ANNOTATION`].
    pub catalogs: Option<String>,
    /// That of the Function's file.
    pub folder: PathBuf,
}

pub struct Published {
    /// `PUBLISHER/ENTRY@RELEASE`.
    pub name: String,
    /// Covers its code and components too.
    pub digest: String,
    /// The template, and its components.
    pub sources: Vec<Arc<Source>>,
    /// Whether it may run more than images and Starlark.
    pub may_run_here: bool,
    /// Whether its files are in the package.
    pub is_copy: bool,
}

/// A published template, and where it is in the library.
#[derive(Clone)]
pub(crate) struct Import {
    pub published: Arc<Published>,
    pub id: Id,
}

impl Wanted {
    /// With the name that asks. `None` unless the resource refers to a catalog.
    pub(crate) fn of(resource: &Resource) -> Option<(Self, &Value)> {
        let reference = resource.spec.get("functionRef").filter(|_| resource.kind.is_workload())?;
        let site = reference.get("name").unwrap_or(reference);
        let annotation = resource.metadata.get("annotations").and_then(|all| all.get(CATALOGS_ANNOTATION));
        let wanted = Self {
            name: site.text().filter(|name| name.contains('/'))?.into(),
            version: reference.string_at("version"),
            catalogs: annotation.and_then(Value::text).map(String::from),
            folder: site.span.source.folder.clone(),
        };
        Some((wanted, site))
    }
}

impl Published {
    /// No resource can name it.
    pub(crate) fn namespace(&self) -> String {
        format!("{} {} {}", self.name, self.digest, self.is_copy)
    }

    /// Only Starlark is inlined, so the output's other paths would lead nowhere. `spec` has its code attached.
    pub(crate) fn warn_of_absent_code(&self, spec: &Value, name: &Value, faults: &mut Faults) {
        if self.may_run_here && !self.is_copy && spec.at("handler.path").or(spec.get("process")).is_some() {
            let fault = Fault::warning(name, format!("the code of {} is not in this package", self.name));
            faults.add(fault.help(format!("`funi catalog get {}` brings it in", self.name)));
        }
    }

    /// Leaves only the code that the user has allowed. `spec` is final, so no parameter can hide any.
    pub(crate) fn admit(&self, spec: Value, name: &Value, faults: &mut Faults) -> Value {
        let is_sandboxed = spec.lacks("handler") || spec.text_at("handler.lang") == Some("starlark");
        let runs_here = !spec.lacks("process") || !spec.lacks("build");
        if self.may_run_here || is_sandboxed && !runs_here {
            return spec;
        }
        if !runs_here && spec.get("image").is_some() {
            return spec.with("handler", None);
        }
        let fault = Fault::error(name, format!("{} would run its code on this machine", self.name));
        faults
            .add(fault.help(format!("read it after `funi catalog get {}`, or pass --allow-exec", self.name)));
        spec
    }
}
