//! Reads the pipeline of a Kptfile, and rejects fields that kpt does not know.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use funi_catalog::{Catalog, named_catalogs};
use funi_yaml::{Map, Node, SourceId};

use crate::krm::{File, Files, KPTFILE, Package, Selection, Selector, normalize};
use crate::pipeline::{Function, Options, function_input};

const API_VERSION: &str = "kpt.dev/v1";
const FIELDS: [&str; 9] =
    ["apiVersion", "kind", "metadata", "upstream", "upstreamLock", "info", "pipeline", "inventory", "status"];
const STEP_FIELDS: [&str; 8] =
    ["image", "tag", "exec", "name", "configPath", "configMap", "selectors", "exclude"];
const SELECTOR_FIELDS: [&str; 6] = ["apiVersion", "kind", "name", "namespace", "labels", "annotations"];
const OTHER_FIELDS: [(&str, &[&str]); 5] = [
    ("pipeline", &["mutators", "validators"]),
    ("upstream", &["type", "git", "updateStrategy"]),
    ("upstreamLock", &["type", "git", "generic"]),
    (
        "info",
        &["site", "emails", "license", "licenseFile", "description", "keywords", "man", "readinessGates"],
    ),
    ("inventory", &["namespace", "name", "inventoryID", "labels", "annotations"]),
];

pub(crate) struct Kptfile {
    pub(crate) mutators: Vec<DeclaredStep>,
    pub(crate) validators: Vec<DeclaredStep>,
    pub(crate) parents_first: bool,
    pub(crate) saves_on_failure: bool,
}

/// One step of a pipeline.
pub(crate) struct DeclaredStep {
    pub(crate) function: Function,
    pub(crate) config: Option<Node>,
    /// The path of the configuration's file, relative to the package. Earlier steps may edit that
    /// file.
    pub(crate) config_path: Option<String>,
    pub(crate) config_file: Option<Arc<File>>,
    pub(crate) selection: Selection,
}

pub(crate) fn path_of(package: &str) -> String {
    if package.is_empty() { KPTFILE.into() } else { format!("{package}/{KPTFILE}") }
}

/// Whether a package with this Kptfile needs rendering. An invalid Kptfile counts, so that its
/// error is reported and its validators are not skipped.
pub fn may_have_steps(kptfile: Vec<u8>) -> bool {
    let Ok(file) = File::parse(KPTFILE, kptfile, SourceId::NONE) else { return true };
    let Ok(root) = file.only_resource() else { return true };
    // Earlier Kptfile versions have different fields and no pipeline, so their unknown fields do
    // not count.
    let is_current = root.get("apiVersion").and_then(Node::as_str) == Some(API_VERSION);
    let mut keys = root.as_map().into_iter().flatten().map(|(key, _)| key.as_str());
    keys.any(|key| key == "pipeline" || is_current && !FIELDS.contains(&key))
}

pub(crate) struct Reader<'a> {
    pub(crate) root: &'a Package,
    /// The Kptfile's folder, relative to the root.
    pub(crate) package: &'a str,
    pub(crate) file: &'a Arc<File>,
    pub(crate) files: &'a Files,
    pub(crate) options: &'a Options,
}

impl Reader<'_> {
    pub(crate) fn read(&self) -> Result<Kptfile> {
        let root = self.file.only_resource()?;
        for (key, expected) in [("apiVersion", API_VERSION), ("kind", KPTFILE)] {
            if self.text(root, key)?.as_deref() != Some(expected) {
                return Err(
                    self.error_at(root.get(key).unwrap_or(root), format!("`{key}` must be {expected}"))
                );
            }
        }
        self.fields(root, &FIELDS)?;
        for (key, known) in OTHER_FIELDS {
            root.get(key).map_or(Ok(()), |value| self.fields(value, known))?;
        }
        let folder = self.root.root.join(self.package);
        let named = named_catalogs(root).map(|annotation| self.options.catalogs.need(annotation, &folder));
        let named = named.transpose()?.unwrap_or_default();
        let steps = |role| -> Result<Vec<_>> {
            let steps = root.get("pipeline").map_or(Ok(&[][..]), |pipeline| self.list(pipeline, role))?;
            steps.iter().map(|step| self.step(step, &named)).collect()
        };
        let is_set = |key| {
            root.at(&["metadata", "annotations", key])
                .and_then(Node::text)
                .is_some_and(|it| it.eq_ignore_ascii_case("true"))
        };
        Ok(Kptfile {
            mutators: steps("mutators")?,
            validators: steps("validators")?,
            parents_first: is_set("kpt.dev/bfs-rendering"),
            saves_on_failure: is_set("kpt.dev/save-on-render-failure"),
        })
    }

    fn error_at(&self, node: &Node, message: impl std::fmt::Display) -> anyhow::Error {
        self.file.error(node.span(), format!("{message:#}")).into()
    }

    fn fields(&self, node: &Node, known: &[&str]) -> Result<()> {
        if !node.is_null() && node.as_map().is_none() {
            return Err(self.error_at(node, format!("expected a map with some of {}", known.join(", "))));
        }
        let Some((key, _)) =
            node.as_map().into_iter().flatten().find(|(key, _)| !known.contains(&key.as_str()))
        else {
            return Ok(());
        };
        let hint = match known.iter().find(|known| strsim::osa_distance(known, key) <= 2) {
            Some(close) => format!("did you mean `{close}`?"),
            None => format!("the fields here are {}", known.join(", ")),
        };
        bail!(self.file.error(key.span(), format!("unknown field `{key}`; {hint}")))
    }

    fn text(&self, node: &Node, key: &str) -> Result<Option<String>> {
        let Some(value) = node.get(key).filter(|value| !value.is_null()) else { return Ok(None) };
        let text = value.text().ok_or_else(|| self.error_at(value, format!("`{key}` must be a string")))?;
        Ok(Some(text.into_owned()).filter(|text| !text.is_empty()))
    }

    fn list<'n>(&self, node: &'n Node, key: &str) -> Result<&'n [Node]> {
        match node.get(key) {
            Some(value) if !value.is_null() && value.as_seq().is_none() => {
                Err(self.error_at(value, format!("`{key}` must be a list")))
            }
            value => Ok(value.map_or(&[], Node::elements)),
        }
    }

    fn pairs(&self, node: &Node, key: &str) -> Result<Vec<(String, String)>> {
        let Some(value) = node.get(key).filter(|value| !value.is_null()) else { return Ok(Vec::new()) };
        let map = value
            .as_map()
            .ok_or_else(|| self.error_at(value, format!("`{key}` must be a map of strings")))?;
        let pair = |(name, value): &funi_yaml::Entry| match value.text() {
            Some(_) if value.is_null() => Ok((name.to_string(), String::new())),
            Some(text) => Ok((name.to_string(), text.into())),
            None => Err(self
                .error_at(value, format!("`{key}.{name}` must be a string; quote it, or use `configPath`"))),
        };
        map.iter().map(pair).collect()
    }

    /// Resolves a step's function. `named` holds the catalogs that this Kptfile names.
    fn function(&self, step: &Node, config: Option<&Node>, named: &[Arc<Catalog>]) -> Result<Function> {
        let (folder, options) = (self.root.root.join(self.package), self.options);
        let function = match (self.text(step, "image")?, self.text(step, "exec")?, config) {
            (Some(image), None, _) => Function::image(&image, self.text(step, "tag")?.as_deref(), options)
                .and_then(|function| function.only_as_listed(named, options)),
            (None, Some(command), _) if options.allow_exec => Function::program(&command, &folder),
            (None, Some(command), _) => Function::verified_program(&command, &folder, named, options),
            (None, None, Some(config)) if step.get("tag").is_none() => {
                Function::configured_by(config, named, options)
            }
            _ => Err(anyhow::anyhow!("a step needs one of `image` and `exec`, or else only a `configPath`")),
        };
        function.map_err(|error| self.error_at(step, error))
    }

    fn step(&self, step: &Node, named: &[Arc<Catalog>]) -> Result<DeclaredStep> {
        self.fields(step, &STEP_FIELDS)?;
        let mut config_file = None;
        let data = self.pairs(step, "configMap")?;
        let (config, config_path) = match (self.text(step, "configPath")?, data.is_empty()) {
            (None, true) => (None, None),
            (None, false) => (Some(function_input("ConfigMap", Map::from_iter(data))), None),
            (Some(path), true) => {
                let (config, file, path) = self
                    .config_file(&path)
                    .map_err(|error| self.error_at(step.get("configPath").unwrap_or(step), error))?;
                config_file = Some(file);
                (Some(config), Some(path))
            }
            (Some(_), false) => {
                return Err(self.error_at(step, "a step takes `configMap` or `configPath`, not both"));
            }
        };
        let function = self.function(step, config_path.as_ref().and(config.as_ref()), named)?;
        let selectors = |key| self.list(step, key)?.iter().map(|it| self.selector(it)).collect::<Result<_>>();
        let selection = Selection { selectors: selectors("selectors")?, exclusions: selectors("exclude")? };
        Ok(DeclaredStep { function, config, config_path, config_file, selection })
    }

    /// Returns the configuration at `path`, its file, and the normalised path.
    fn config_file(&self, path: &str) -> Result<(Node, Arc<File>, String)> {
        let Some(normalized) = normalize(path).filter(|_| !path.starts_with('/')) else {
            bail!("`configPath` must lead from the Kptfile to a file of its package")
        };
        let folder = self.root.root.join(self.package);
        let mut between = Path::new(&normalized).ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
        if let Some(subpackage) = between.find(|it| folder.join(it).join(KPTFILE).exists()) {
            bail!("`configPath` leads into the subpackage {}", subpackage.display());
        }
        let full_path = format!("{}/{normalized}", self.package);
        let file = if let Some(file) = self.root.file(full_path.trim_start_matches('/')) {
            Arc::clone(file)
        } else {
            let found = self.files.read(&normalized, &[self.package])?;
            Arc::new(File::parse(&found.path, found.text.into(), SourceId::NONE)?)
        };
        Ok((file.only_resource()?.clone(), file, normalized))
    }

    fn selector(&self, node: &Node) -> Result<Selector> {
        self.fields(node, &SELECTOR_FIELDS)?;
        let text = |key| self.text(node, key).map(Option::unwrap_or_default);
        Ok(Selector {
            api_version: text("apiVersion")?,
            kind: text("kind")?,
            name: text("name")?,
            namespace: text("namespace")?,
            labels: self.pairs(node, "labels")?,
            annotations: self.pairs(node, "annotations")?,
        })
    }
}
