//! Resolves a package: all its files together, with every fault found in one run.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::dialect::{openfaas, stack, v1beta2};
use crate::file::File;
use crate::function::{Instance, define_template, instantiate};
use crate::library::{self, Library};
use crate::lower::code::Scripts;
use crate::lower::{self, Defaults, lower, pending};
use crate::output::{Output, Resolved};
use crate::published::{Import, Published, Wanted};
use crate::report::{Diagnostic, Fault, Faults};
use crate::resource::{self, Item, Kind, Resource};
use crate::secret;
use crate::source::{Host, Source};
use crate::template::components;
use crate::template::overrides::Overrides;
use crate::template::params::Signature;
use crate::template::placeholder::Values;
use crate::tree::Value;
use crate::tree::yaml::{self, Parsed};
use crate::workload::{Id, Secret, Workload};

/// Everything that is resolved together.
#[derive(Default)]
pub struct Input {
    pub files: Vec<File>,
    /// The files of `--values`; a later one wins.
    pub values: Vec<Source>,
    /// Each `FUNCTION.NAME=VALUE`; they beat `values`.
    pub params: Vec<String>,
    /// Warns of the fields that only a cluster honours.
    pub runs_here: bool,
}

/// A workload, and the file that declares it.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    pub workload: Workload,
    /// As messages name it.
    pub file: String,
    /// For a process: the `FILE:LINE` of its command, which may be in a template.
    pub command_location: Option<String>,
}

/// What has an error is left out.
#[derive(Default)]
pub struct Resolution {
    pub functions: Vec<Declared>,
    pub runs: Vec<Declared>,
    pub secrets: Vec<Secret>,
    /// With `runs_here`, the templates and components, with Starlark inlined, for what the API deploys.
    pub definitions: Vec<serde_json::Value>,
    /// Each `provider.gateway` of the stack files.
    pub gateways: BTreeSet<String>,
    pub output: Output,
    pub diagnostics: Vec<Diagnostic>,
}

pub fn resolve(input: Input, host: &mut dyn Host) -> Resolution {
    let mut resolver = Resolver {
        faults: Faults::default(),
        library: Library::default(),
        scripts: Scripts::new(host),
        documents: Vec::new(),
        lines: crate::report::Lines::default(),
        runs_here: input.runs_here,
        resolution: Resolution::default(),
    };
    let items = resolver.read(input.files);
    let resources =
        || items.iter().filter_map(|item| if let Item::Ours(ours) = item { Some(ours) } else { None });
    resolver.define(resources());
    resolver.import(resources());
    let overrides = resolver.overrides(resources(), input.values, &input.params);
    for item in &items {
        match item {
            Item::Ours(resource) => resolver.add(resource, &overrides),
            Item::Other(document) => resolver.resolution.output.pass(document),
            Item::Unreadable(_) => {}
        }
    }
    let Resolver { mut faults, library, documents, resolution, .. } = resolver;
    // A function that failed may be the one that uses it.
    if faults.failures() == 0 {
        library.report_unused(&mut faults);
    }
    Resolution { diagnostics: faults.finish(&documents), ..resolution }
}

struct Resolver<'a> {
    faults: Faults,
    library: Library,
    scripts: Scripts<'a>,
    /// All that were parsed, for finding the fields of faults.
    documents: Vec<Value>,
    lines: crate::report::Lines,
    runs_here: bool,
    resolution: Resolution,
}

impl Resolver<'_> {
    fn take(&mut self, parsed: Parsed) -> Vec<Value> {
        parsed.faults.into_iter().for_each(|fault| self.faults.add(fault));
        self.library.unread.extend(parsed.unread);
        self.documents.extend_from_slice(&parsed.documents);
        parsed.documents
    }

    fn read(&mut self, files: Vec<File>) -> Vec<Item> {
        let mut items = Vec::new();
        for File(parsed) in files {
            for document in self.take(parsed) {
                let gateway = document.text_at("provider.gateway").filter(|_| stack::is_stack(&document));
                self.resolution.gateways.extend(gateway.map(str::to_owned));
                resource::read(&document, &mut items, &mut self.faults);
            }
        }
        let mut names = HashMap::with_capacity(items.len());
        for item in &mut items {
            match item {
                Item::Unreadable(document) => self.library.unread.push(document.span.clone()),
                Item::Ours(resource) => {
                    let first =
                        names.entry((resource.kind.class(), resource.id.clone())).or_insert_with(Vec::new);
                    first.push(resource.name.clone());
                    if first.len() > 1 {
                        let message = format!("two {}s are named `{}`", resource.kind.name(), resource.id);
                        self.faults
                            .add(Fault::error(&resource.name, message).label(&first[0], "the other one"));
                        resource.is_sound = false;
                    }
                }
                Item::Other(_) => {}
            }
        }
        items
    }

    fn define<'a>(&mut self, resources: impl Iterator<Item = &'a Resource> + Clone) {
        let is_component =
            |kind| matches!(kind, Kind::Binding | Kind::PubSub | Kind::Trigger | Kind::DaprComponent);
        for resource in resources.clone().filter(|resource| is_component(resource.kind)) {
            self.library.insert(resource, components::define(resource, &mut self.faults));
        }
        for resource in resources.filter(|resource| resource.kind == Kind::Template) {
            let template = define_template(resource, &self.library, &mut self.scripts, &mut self.faults);
            self.library.insert(resource, template);
        }
    }

    /// Fetches each template that a function takes from a catalog, and defines it once.
    fn import<'a>(&mut self, resources: impl Iterator<Item = &'a Resource>) {
        let (mut found, mut defined) = (HashMap::new(), HashMap::new());
        for resource in resources {
            let Some((wanted, site)) = Wanted::of(resource) else { continue };
            let import: &Result<Import, String> = found.entry(wanted).or_insert_with_key(|wanted| {
                let published = self.scripts.host().find_template(wanted)?;
                defined
                    .entry(published.namespace())
                    .or_insert_with(|| self.define_published(published))
                    .clone()
            });
            if let Err(reason) = import {
                let (message, help) = reason.split_once('\n').unwrap_or((reason, ""));
                let fault = Fault::error(site, message);
                self.faults.add(if help.is_empty() { fault } else { fault.help(help) });
            }
            self.library.imports.insert((resource.kind, resource.id.clone()), import.clone().ok());
        }
    }

    fn define_published(&mut self, published: Published) -> Result<Import, String> {
        let mut items = Vec::new();
        for source in &published.sources {
            for document in self.take(yaml::parse(source)) {
                resource::read(&document, &mut items, &mut self.faults);
            }
        }
        let at_home = |item| match item {
            Item::Ours(resource) => {
                Some(Resource { id: Id::new(&resource.id.name, published.namespace()), ..resource })
            }
            _ => None,
        };
        let mut resources: Vec<_> = items.into_iter().filter_map(at_home).collect();
        let own_name = published.name.split(['/', '@']).nth(1).unwrap_or_default();
        resources.retain(|it| it.kind != Kind::Template || it.id.name == own_name);
        let template = resources.iter().find(|resource| resource.kind == Kind::Template);
        let id = template
            .ok_or_else(|| format!("{} has no template named `{own_name}`", published.name))?
            .id
            .clone();
        self.library.make_home(&published);
        self.define(resources.iter());
        for resource in &resources {
            self.library.touch(resource.kind, &resource.id);
        }
        self.library.set_digest(&id, &published.digest);
        Ok(Import { published: Arc::new(published), id })
    }

    fn overrides<'a>(
        &mut self,
        resources: impl Iterator<Item = &'a Resource>,
        files: Vec<Source>,
        flags: &[String],
    ) -> Overrides {
        let is_needed = !files.is_empty() || !flags.is_empty();
        let workloads = resources.filter(|resource| is_needed && resource.kind.is_workload());
        let mut overrides = Overrides::new(workloads.map(|resource| &resource.id));
        for file in files {
            for document in self.take(yaml::parse(&Arc::new(file))) {
                overrides.add_file(&document, &mut self.faults);
            }
        }
        for flag in flags {
            overrides.add_flag(flag, &mut self.faults);
        }
        for (site, name) in overrides.strays.iter().filter_map(|site| Some((site, site.text()?))) {
            if !self.library.may_be_unread(name) {
                let fault = Fault::error(site, format!("there is no function named `{name}`"));
                let search = self.faults.affords_search();
                self.faults.add(if search { fault.suggest(name, overrides.functions()) } else { fault });
            }
        }
        overrides
    }

    fn add(&mut self, resource: &Resource, overrides: &Overrides) {
        let failures = self.faults.failures();
        let is_sound = |faults: &Faults| resource.is_sound && faults.failures() == failures;
        if resource.kind == Kind::Secret {
            let secret = secret::read(resource, &mut self.faults);
            self.resolution.secrets.extend(secret.filter(|_| is_sound(&self.faults)));
        }
        if matches!(resource.kind, Kind::Secret | Kind::DaprComponent)
            && !resource::is_local(&resource.document)
        {
            self.resolution.output.pass(&resource.document);
        }
        if !resource.kind.is_workload() {
            if self.runs_here && resource.kind != Kind::Secret {
                let mut document = self.scripts.inline(&resource.document).to_json();
                document["metadata"]["namespace"] = resource.id.namespace.as_str().into();
                self.resolution.definitions.push(document);
            }
            return;
        }

        self.faults.context = Some(resource.name.span.clone());
        let made = self.workload(resource, overrides);
        if let Some((_, instance)) = &made {
            pending::report(resource, &instance.spec, self.runs_here, &mut self.faults);
        }
        self.faults.context = None;
        // An invalid value that is left was reported while resolving something else.
        let is_whole = |instance: &Instance| instance.spec.find(&Value::is_invalid).is_none();
        let Some((workload, instance)) = made.filter(|made| is_sound(&self.faults) && is_whole(&made.1))
        else {
            return;
        };
        let list = if resource.kind == Kind::Run {
            &mut self.resolution.runs
        } else {
            &mut self.resolution.functions
        };
        let command_location = (instance.spec.at("process.command"))
            .map(|command| format!("{}:{}", command.span.source.name, self.lines.line(&command.span)));
        list.push(Declared { workload, file: resource.name.span.source.name.clone(), command_location });
        self.resolution.output.push(Resolved::new(resource, instance));
    }

    fn workload(&mut self, resource: &Resource, overrides: &Overrides) -> Option<(Workload, Instance)> {
        let Self { faults, library, scripts, documents, .. } = self;
        let arguments = overrides.of(&resource.id);
        if matches!(resource.kind, Kind::OpenFaasFunction | Kind::StackEntry) {
            // Reports any argument: these have no parameters.
            Signature::read(None, &resource.spec, faults)?.bind(
                &arguments,
                &resource.name,
                &resource.spec,
                faults,
            );
            let (workload, spec) = match resource.kind {
                Kind::StackEntry => stack::function(resource, scripts, documents, faults),
                _ => openfaas::function(resource, faults),
            };
            return Some((workload, Instance { spec, values: Values::new(), run: None, template: None }));
        }

        let spec = match resource.kind {
            Kind::FunctionV1beta2 => v1beta2::downgrade(&resource.spec, faults),
            _ => resource.spec.clone(),
        };
        let digest = (resource.kind == Kind::Run).then(|| {
            let given = arguments.iter().flat_map(|argument| [&argument.name, &argument.value]);
            library::digest(std::iter::once(&spec).chain(given).map(Value::to_json).collect())
        });
        let mut instance = instantiate(resource, &spec, arguments, library, faults)?;
        let mut workload = lower(resource.id.clone(), &instance.spec, Defaults::OpenFunction, faults);
        // A template without code is at fault once, not once for each of its Functions.
        let template =
            instance.template.as_ref().map(|template| Id::new(&template.name, &resource.id.namespace));
        let template = template.and_then(|id| library.touch(Kind::Template, &id));
        let owner = template.map_or(&resource.name, |template| &template.name);
        instance.spec = scripts.attach(owner, &instance.spec, &mut workload, faults);
        if let Some(Some(import)) = library.imports.get(&(resource.kind, resource.id.clone()))
            && !self.runs_here
        {
            import.published.warn_of_absent_code(&instance.spec, &resource.name, faults);
        }
        workload.params =
            instance.values.iter().map(|(name, value)| (name.to_string(), value.to_json())).collect();
        workload.run =
            instance.run.as_ref().zip(digest).map(|(settings, digest)| lower::run(settings, digest));
        if let Some(build) = &mut workload.build {
            let asked =
                resource.metadata.get("annotations").and_then(|all| all.get(crate::REBUILD_ANNOTATION));
            build.rebuild = asked.map(|value| value.to_json().to_string());
        }
        workload.events.take_if(|_| resource.kind == Kind::Run);
        workload.template.clone_from(&instance.template);
        Some((workload, instance))
    }
}
