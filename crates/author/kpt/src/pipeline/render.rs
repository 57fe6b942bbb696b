//! Runs the pipelines of a package and of its subpackages.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::krm::{Files, Package, Resource, parent_of};
use crate::pipeline::kptfile::{self, DeclaredStep, Kptfile};
use crate::pipeline::step::Step;
use crate::pipeline::{Journal, Options, on_workers};

pub struct Rendered {
    pub resources: Vec<Resource>,
    pub package_count: usize,
    /// The error of a failed step, if the Kptfile asks to save on failure. `resources` then holds
    /// that step's input.
    pub failure: Option<anyhow::Error>,
}

/// Takes the resources out of `package` and renders them. Functions read other files through `files`.
pub fn render(
    package: &mut Package,
    files: &Files,
    options: &Options,
    journal: &mut Journal<'_>,
) -> Result<Rendered> {
    crate::pipeline::open_catalogs(package, options)?;
    let mut owned: HashMap<Arc<str>, Vec<Resource>> = HashMap::new();
    for resource in std::mem::take(&mut package.resources) {
        owned.entry(Arc::clone(&resource.package)).or_default().push(resource);
    }
    let mut subpackages = package.subpackages.iter().cloned().collect();
    let mut tree = Tree::read("".into(), &mut subpackages, &mut owned, &|folder| {
        let missing = || {
            format!("{} has no Kptfile; `funi fn eval` runs a function without one", package.root.display())
        };
        let file = package.file(&kptfile::path_of(folder)).with_context(missing)?;
        kptfile::Reader { root: package, package: folder, file, files, options }.read()
    })?;
    let name = package.root.file_name().unwrap_or_default().to_string_lossy();
    let renderer = Renderer { files, options, name: &name, keeps_input: tree.kptfile.saves_on_failure };
    let failure = on_workers(|| {
        if tree.kptfile.parents_first {
            renderer.parents_first(&mut tree, journal)
        } else {
            renderer.children_first(&mut tree, journal)
        }
    });
    let failure = match failure {
        Err(error) if !renderer.keeps_input => return Err(error),
        outcome => outcome.err(),
    };
    tree.gather();
    Ok(Rendered { resources: tree.resources, package_count: package.subpackages.len() + 1, failure })
}

struct Tree {
    folder: Arc<str>,
    kptfile: Kptfile,
    resources: Vec<Resource>,
    children: Vec<Self>,
}

fn is_below(folder: &str, ancestor: &str) -> bool {
    ancestor.is_empty()
        || folder.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Tree {
    /// Builds the tree of packages from `folder` down. `subpackages` must list parents before their
    /// children.
    fn read(
        folder: Arc<str>,
        subpackages: &mut VecDeque<Arc<str>>,
        owned: &mut HashMap<Arc<str>, Vec<Resource>>,
        read_kptfile: &dyn Fn(&str) -> Result<Kptfile>,
    ) -> Result<Self> {
        let kptfile = read_kptfile(&folder)?;
        let mut children = Vec::new();
        while let Some(child) = subpackages.pop_front_if(|next| is_below(next, &folder)) {
            children.push(Self::read(child, subpackages, owned, read_kptfile)?);
        }
        Ok(Self { resources: owned.remove(&folder).unwrap_or_default(), folder, kptfile, children })
    }

    /// Moves the resources of all subpackages here, after the package's own.
    fn gather(&mut self) {
        for child in &mut self.children {
            child.gather();
            self.resources.append(&mut child.resources);
        }
    }

    /// Moves resources back to the child whose subtree they belong to.
    fn scatter(&mut self) {
        let positions: HashMap<_, usize> =
            self.children.iter().map(|child| Arc::clone(&child.folder)).zip(0..).collect();
        for resource in std::mem::take(&mut self.resources) {
            let mut folders =
                std::iter::successors(Some(&*resource.package), |it| it.rsplit_once('/').map(|it| it.0));
            match folders.find_map(|folder| positions.get(folder)) {
                Some(&position) => self.children[position].resources.push(resource),
                None => self.resources.push(resource),
            }
        }
    }

    fn is_all_built_in(&self) -> bool {
        self.kptfile.mutators.iter().chain(&self.kptfile.validators).all(|step| step.function.is_built_in())
            && self.children.iter().all(Self::is_all_built_in)
    }
}

struct Renderer<'a> {
    files: &'a Files,
    options: &'a Options,
    /// The name of the root package's folder.
    name: &'a str,
    /// Whether to keep a step's input resources if the step fails.
    keeps_input: bool,
}

impl Renderer<'_> {
    fn children_first(&self, tree: &mut Tree, journal: &mut Journal<'_>) -> Result<()> {
        // Built-in functions have no side effects, so subpackages can render in parallel, and
        // results after a failure can be discarded.
        if !self.keeps_input && tree.children.iter().all(Tree::is_all_built_in) {
            let render = |child: &mut Tree| {
                let mut journal = Journal::new(None);
                (self.children_first(child, &mut journal), journal)
            };
            for (outcome, written) in tree.children.par_iter_mut().map(render).collect::<Vec<_>>() {
                journal.append(written);
                outcome?;
            }
        } else {
            tree.children.iter_mut().try_for_each(|child| self.children_first(child, journal))?;
        }
        self.pipeline(tree, journal)
    }

    fn parents_first(&self, root: &mut Tree, journal: &mut Journal<'_>) -> Result<()> {
        let mut queue = VecDeque::from([root]);
        while let Some(tree) = queue.pop_front() {
            self.pipeline(tree, journal)?;
            tree.scatter();
            queue.extend(&mut tree.children);
        }
        Ok(())
    }

    fn pipeline(&self, tree: &mut Tree, journal: &mut Journal<'_>) -> Result<()> {
        tree.gather();
        let Tree { folder, kptfile, resources, .. } = tree;
        if !kptfile.mutators.is_empty() || !kptfile.validators.is_empty() {
            journal.say(&format!("Package {:?}:\n", format!("{}/{folder}", self.name).trim_end_matches('/')));
        }
        let mut run = |step: &DeclaredStep, input| {
            self.step(step, folder, input, journal).with_context(|| kptfile::path_of(folder))
        };
        for mutator in &kptfile.mutators {
            *resources =
                run(mutator, if self.keeps_input { resources.clone() } else { std::mem::take(resources) })?;
        }
        kptfile.validators.iter().try_for_each(|validator| run(validator, resources.clone()).map(drop))
    }

    fn step(
        &self,
        step: &DeclaredStep,
        package: &Arc<str>,
        input: Vec<Resource>,
        journal: &mut Journal<'_>,
    ) -> Result<Vec<Resource>> {
        let config_path = step.config_path.as_deref();
        let current = config_path.and_then(|path| {
            input.iter().find(|it| it.package == *package && it.path.as_deref() == Some(path))
        });
        let config = current.map(|resource| resource.node.clone());
        let folder = format!("{package}/{}", parent_of(config_path.unwrap_or_default()));
        let step = Step {
            function: &step.function,
            config: config.as_ref().or(step.config.as_ref()),
            config_file: step.config_file.as_deref(),
            selection: &step.selection,
            options: self.options,
            package,
            render_root: Some(self.files.root()),
            files: self.files,
            script_files: (self.files, &folder),
            places: true,
        };
        step.run(input, journal)
    }
}
