//! Templates that come from catalogs. Each has a namespace of its own, which holds its components too.

use std::path::PathBuf;
use std::sync::Arc;

use crate::report::{Problem, Problems};
use crate::resource::Resource;
use crate::source::Source;
use crate::tree::Value;
use crate::workload::Id;

/// The annotation in which a Kptfile or a Function names the catalogs that it needs.
pub const CATALOGS_ANNOTATION: &str = "funi.dev/catalogs";

/// The catalog template that a `functionRef` asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wanted {
    /// The entry's name, as `PUBLISHER/ENTRY`.
    pub name: String,
    pub version: Option<String>,
    /// The Function's own [`CATALOGS_ANNOTATION`].
    pub catalogs: Option<String>,
    /// The folder of the Function's file.
    pub folder: PathBuf,
}

pub struct Published {
    /// The template's name, as `PUBLISHER/ENTRY@RELEASE`.
    pub name: String,
    /// The entry's digest, which also covers its code and components.
    pub digest: String,
    /// The files of the template and its components.
    pub sources: Vec<Arc<Source>>,
    /// Whether the template may run local programs, and not only images and Starlark.
    pub may_run_here: bool,
    /// Whether the template's files were copied into the package.
    pub is_copy: bool,
}

/// A catalog template, with its ID in the library.
#[derive(Clone)]
pub(crate) struct Import {
    pub published: Arc<Published>,
    pub id: Id,
}

impl Wanted {
    /// Returns the template that a resource wants from a catalog, if any, and the value that names
    /// it.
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
    /// Returns the template's private namespace. It contains spaces, so no resource can name it.
    pub(crate) fn namespace(&self) -> String {
        format!("{} {} {}", self.name, self.digest, self.is_copy)
    }

    /// Warns if the output refers to template code that is not in the package, because only
    /// Starlark is inlined. `spec` must have its code attached.
    pub(crate) fn warn_of_absent_code(&self, spec: &Value, name: &Value, problems: &mut Problems) {
        if self.may_run_here && !self.is_copy && spec.at("handler.path").or(spec.get("process")).is_some() {
            let problem = Problem::warning(name, format!("the code of {} is not in this package", self.name));
            problems.add(problem.help(format!("`funi catalog get {}` brings it in", self.name)));
        }
    }

    /// Restricts the spec to the code that the user allows. `spec` must be final, so that no
    /// parameter can hide code.
    pub(crate) fn restrict_to_allowed(&self, spec: Value, name: &Value, problems: &mut Problems) -> Value {
        let is_sandboxed = spec.lacks("handler") || spec.text_at("handler.lang") == Some("starlark");
        let runs_here = !spec.lacks("process") || !spec.lacks("build");
        if self.may_run_here || is_sandboxed && !runs_here {
            return spec;
        }
        if !runs_here && spec.get("image").is_some() {
            return spec.with("handler", None);
        }
        let problem = Problem::error(name, format!("{} would run its code on this machine", self.name));
        problems.add(
            problem.help(format!("read it after `funi catalog get {}`, or pass --allow-exec", self.name)),
        );
        spec
    }
}
