//! Adds a function that was evaluated to the Kptfile's pipeline.

use std::path::Path;

use anyhow::{Context, Result, bail};
use funi_yaml::{Map, Node};

use crate::builtins::STARLARK;
use crate::krm::{KPTFILE, Resource, Selector};
use crate::pipeline::function::{Runner, short_name, with_prefix};
use crate::pipeline::{ConfigSource, Evaluation};

#[derive(Clone, Copy, Debug)]
pub enum Role {
    Mutator,
    Validator,
}

impl Evaluation<'_> {
    /// Returns the Kptfile step that is equivalent to this evaluation.
    pub fn as_step(&self) -> Result<Map> {
        let inside = |path: &Path| {
            let real = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
            let relative = real.strip_prefix(self.root).ok().and_then(Path::to_str).map(String::from);
            relative.with_context(|| {
                format!("{} must be in the package to be named in its Kptfile", path.display())
            })
        };
        let (mut step, mut data) = (Map::new(), Map::new());
        match (&self.function.runner, self.config) {
            // A catalog function is identified by its configuration, so the step needs no `image`.
            _ if self
                .function
                .catalog_entry
                .as_ref()
                .is_some_and(|it| it.entry.id() == self.function.name) => {}
            (Runner::Script(_), ConfigSource::File(_)) => {
                bail!(
                    "a step cannot have both a script and a configuration; use a StarlarkRun with `sourceFile`"
                )
            }
            (Runner::Script(script), _) => {
                step.insert("image", with_prefix("starlark", &crate::pipeline::Options::default()));
                data.insert("sourceFile", inside(script)?);
            }
            (Runner::Program(_), _) => _ = step.insert("exec", self.function.name.as_str()),
            _ => _ = step.insert("image", self.function.name.as_str()),
        }
        match self.config {
            ConfigSource::File(path) => _ = step.insert("configPath", inside(path)?),
            ConfigSource::Inline(config) => {
                data = data
                    .into_iter()
                    .chain(config.get("data").and_then(Node::as_map).into_iter().flatten().cloned())
                    .collect();
            }
            ConfigSource::None => {}
        }
        if !data.is_empty() {
            step.insert("configMap", data);
        }
        for (key, selectors) in
            [("selectors", &self.selection.selectors), ("exclude", &self.selection.exclusions)]
        {
            let selectors: Vec<_> =
                selectors.iter().filter(|it| !it.is_empty()).map(Selector::to_node).collect();
            if !selectors.is_empty() {
                step.insert(key, selectors);
            }
        }
        Ok(step)
    }
}

/// Replaces the step that runs the same function with `step`, or else appends it. Returns the
/// message for the user.
pub fn save_step(resources: &mut [Resource], step: Map, role: Role) -> Result<String> {
    let is_kptfile = |resource: &&mut Resource| resource.full_path() == KPTFILE;
    let Some(kptfile) = resources.iter_mut().find(is_kptfile) else {
        return Ok("The function is not saved, because the package has no Kptfile.\n".into());
    };
    let (key, role) = match role {
        Role::Mutator => ("mutators", "mutator"),
        Role::Validator => ("validators", "validator"),
    };
    let steps = kptfile
        .node
        .ensure_map(&["pipeline"])
        .context("the Kptfile's `pipeline` is not a map")?
        .get_or_insert(key);
    if steps.is_null() {
        steps.set(Vec::new());
    }
    let steps = steps.as_seq_mut().with_context(|| format!("the Kptfile's `{key}` is not a list"))?;
    let step = Node::from(step);
    let name = ["image", "exec", "configPath"]
        .iter()
        .find_map(|key| step.get(key))
        .and_then(Node::as_str)
        .unwrap_or_default()
        .to_owned();
    let identity = |step: &Node| {
        let image = step.get("image").and_then(Node::as_str).map(|image| short_name(image).to_owned());
        // Script steps share one image or have none, so their script or configuration tells them
        // apart.
        let is_script = image
            .as_ref()
            .map_or(step.get("exec").is_none(), |image| image.split(':').next() == Some(STARLARK.name));
        let script = [&["configPath"][..], &["configMap", "source"], &["configMap", "sourceFile"]]
            .map(|keys| step.at(keys).filter(|_| is_script).cloned());
        (image, step.get("exec").cloned(), script)
    };
    let verb = if let Some(previous) = steps.iter_mut().find(|previous| identity(previous) == identity(&step))
    {
        *previous = previous.updated_to(&step);
        "Updated"
    } else {
        steps.push(step);
        "Added"
    };
    Ok(format!("{verb} {name:?} as {role} in the Kptfile.\n"))
}
