//! Runs one function.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use funi_yaml::{Map, Node, SourceId};

use crate::krm::{File, Files, Resource, Selection};
use crate::pipeline::function::{Function, Runner};
use crate::pipeline::step::{Step, place};
use crate::pipeline::{Journal, Options, on_workers};

pub enum ConfigSource {
    None,
    Inline(Node),
    /// A configuration file. If it is inside the package, it is not passed to the function as an
    /// input.
    File(PathBuf),
}

pub struct Evaluation<'a> {
    pub function: &'a Function,
    pub config: &'a ConfigSource,
    pub selection: &'a Selection,
    pub options: &'a Options,
    /// The canonical path of the folder whose files the function may read.
    pub root: &'a Path,
    /// Whether every output resource must be assigned a file.
    pub places: bool,
}

/// Builds the configuration for `key=value` arguments, or for a step's `configMap`.
pub fn function_input(kind: &str, data: Map) -> Node {
    let metadata = Map::from_iter([("name", "function-input")]);
    let fields = [
        ("apiVersion", Node::from("v1")),
        ("kind", kind.into()),
        ("metadata", metadata.into()),
        ("data", data.into()),
    ];
    Map::from_iter(fields).into()
}

pub fn eval(
    evaluation: &Evaluation<'_>,
    resources: Vec<Resource>,
    journal: &mut Journal<'_>,
) -> Result<Vec<Resource>> {
    on_workers(|| evaluation.run(resources, journal))
}

impl Evaluation<'_> {
    fn run(&self, mut resources: Vec<Resource>, journal: &mut Journal<'_>) -> Result<Vec<Resource>> {
        // The function sees a single package, so subpackage files get paths relative to the root.
        let package: Arc<str> = "".into();
        resources.iter_mut().for_each(Resource::move_to_root_package);
        let mut source = None;
        let (config, config_file) = match self.config {
            ConfigSource::None => (None, None),
            ConfigSource::Inline(config) => (Some(config.clone()), None),
            ConfigSource::File(path) => {
                let file = source.insert(File::read(path, &path.to_string_lossy(), SourceId::NONE)?);
                (Some(file.only_resource()?.clone()), path.canonicalize().ok())
            }
        };
        let config_path = config_file.as_ref().and_then(|file| file.strip_prefix(self.root).ok()?.to_str());
        let is_config =
            |resource: &mut Resource| config_path.is_some() && resource.path.as_deref() == config_path;
        let withheld: Vec<_> = resources.extract_if(.., is_config).collect();

        let files = Files::new(self.root.into());
        let script_file = match &self.function.runner {
            Runner::Script(path) => Some(path),
            _ => config_file.as_ref(),
        };
        // If the user names a script outside the package, it may load the files in its own folder.
        let folder = script_file.and_then(|file| file.parent()).unwrap_or(self.root);
        let beside = Files::new(folder.into());
        let script_files = match folder.strip_prefix(self.root) {
            Ok(inside) => (&files, inside.to_str().context("the script's folder has no UTF-8 name")?),
            Err(_) => (&beside, ""),
        };
        let step = Step {
            function: self.function,
            config: config.as_ref(),
            config_file: source.as_ref(),
            selection: self.selection,
            options: self.options,
            package: &package,
            render_root: None,
            files: &files,
            script_files,
            places: self.places,
        };
        let mut resources = step.run(resources, journal)?;
        if withheld.is_empty() {
            return Ok(resources);
        }
        resources.extend(withheld);
        place(resources)
    }
}
