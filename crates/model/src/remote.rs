//! Resolves what arrives over an API, where no file, variable or program of this machine may be named.

use std::path::Path;

use serde::Serialize;
use serde_json::Value as Json;

use crate::dialect::rest::{Deployment, InvalidDeployment};
use crate::file::{Chosen, File};
use crate::report::Diagnostic;
use crate::resolve::{Input, Resolution, resolve};
use crate::source::{Host, ScriptFault, Source};
use crate::workload::Workload;

/// Finds the faults of a Starlark handler without running it.
pub type StarlarkCheck = fn(&str) -> Vec<ScriptFault>;

/// Resolves resources, each given with the name that messages call it.
pub fn resolve_remote<'a>(
    resources: impl IntoIterator<Item = (&'a str, &'a Json)>,
    check: StarlarkCheck,
) -> Resolution {
    let parse = |(name, resource): (&str, &Json)| {
        File::parse(Source::detached(name, funi_yaml::emit(&resource.into())), Chosen::ByName, &|_| None)
    };
    let mut resolution = resolve(
        Input { files: resources.into_iter().map(parse).collect(), ..Input::default() },
        &mut Remote(check),
    );
    for declared in resolution.functions.iter_mut().chain(&mut resolution.runs) {
        declared.workload.directory = None;
    }
    resolution
}

struct Remote(StarlarkCheck);

const NO_FILES: &str = "there are no files here";

impl Host for Remote {
    fn is_folder(&mut self, _: &Path, _: &Path) -> Result<bool, String> {
        Err(NO_FILES.into())
    }

    fn read(&mut self, _: &Path, _: &Path) -> Result<Source, String> {
        Err(NO_FILES.into())
    }

    fn check_starlark(&mut self, source: &str) -> Vec<ScriptFault> {
        self.0(source)
    }

    fn is_remote(&self) -> bool {
        true
    }
}

/// The body of a request to deploy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Declaration {
    Deployment(Box<Deployment>),
    /// A `Function` as `funi resolve` prints it, for all that OpenFaaS's fields cannot say.
    Resource(Json),
}

impl Declaration {
    pub fn from_json(json: Json) -> Result<Self, InvalidDeployment> {
        let invalid = |cause: String| InvalidDeployment(vec![cause]);
        match json.get("kind").map(Json::as_str) {
            Some(Some("Function")) => Ok(Self::Resource(json)),
            Some(_) => Err(invalid("kind: only a Function can be deployed".into())),
            None => {
                serde_json::from_value(json).map(Self::Deployment).map_err(|error| invalid(error.to_string()))
            }
        }
    }

    pub fn to_workload(&self, check: StarlarkCheck) -> Result<Workload, InvalidDeployment> {
        let resource = match self {
            Self::Deployment(deployment) => return deployment.to_workload(),
            Self::Resource(resource) => resource,
        };
        let mut resolution = resolve_remote([("deployment", resource)], check);
        let mut errors: Vec<_> =
            resolution.diagnostics.iter().filter(|found| found.is_error()).map(Diagnostic::summary).collect();
        if errors.is_empty() {
            match resolution.functions.pop() {
                Some(declared) => return Ok(declared.workload),
                None => errors.push("apiVersion: it is not that of a Function that can be served".into()),
            }
        }
        Err(InvalidDeployment(errors))
    }
}
