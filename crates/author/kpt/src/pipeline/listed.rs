//! Finds functions in catalogs, and enforces what their entries allow.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use funi_catalog::{Catalog, Container, Found, Schema, builtin, named_catalogs};
use funi_host::engine::Image;
use funi_yaml::{Node, SourceId};

use crate::builtins::{Builtin, Version};
use crate::krm::{File, Finding, Package, Severity, parent_of};
use crate::pipeline::function::{Function, Runner};
use crate::pipeline::{Options, external};

/// The annotations in which kustomize users request network access or mounts.
const RUNTIME_ANNOTATIONS: [&str; 2] = ["config.kubernetes.io/function", "config.k8s.io/function"];

/// Opens the catalogs that the package's Kptfiles and Functions name. If one is not trusted, the
/// error says how to trust it.
pub fn open_catalogs(package: &Package, options: &Options) -> Result<()> {
    let mut naming: Vec<_> =
        package.resources.iter().filter_map(|it| Some((it, named_catalogs(&it.node)?))).collect();
    naming.sort_by_key(|(resource, _)| (resource.kind() != crate::krm::KPTFILE, resource.package.len()));
    for (resource, annotation) in naming {
        let path = resource.full_path();
        options.catalogs.need(annotation, &package.root.join(parent_of(&path))).map_err(|error| {
            let file = package.file(&path);
            file.map_or_else(
                || anyhow!("{error:#}"),
                |it| it.error(annotation.span(), format!("{error:#}")).into(),
            )
        })?;
    }
    Ok(())
}

fn identity(config: &Node) -> [&str; 2] {
    ["apiVersion", "kind"].map(|key| config.get(key).and_then(Node::as_str).unwrap_or_default())
}

impl Function {
    /// Finds the function for a configuration's API version and kind. The catalogs in `first` are
    /// searched before the others.
    pub fn configured_by(config: &Node, first: &[Arc<Catalog>], options: &Options) -> Result<Self> {
        let [api_version, kind] = identity(config);
        // The built-in functions also accept older kinds, which the catalog does not list.
        let may_be_builtin = kind == "ConfigMap" || api_version.split('/').next() == Some(builtin::GROUP);
        match (
            Self::for_config(config).filter(|_| may_be_builtin),
            options.catalogs.function(first, api_version, kind)?,
        ) {
            (own, Some(found)) if own.is_none() || builtin::contains(&found.entry) => {
                Self::listed(found, options)
            }
            (Some(builtin), _) => Ok(builtin),
            _ if kind == "ConfigMap" => {
                bail!("a ConfigMap does not say which function it is for; name one")
            }
            _ => bail!(
                "no trusted catalog has a function for {kind} of {api_version}; `funi catalog search {kind}` looks for one"
            ),
        }
    }

    /// Builds a function from a catalog entry, choosing the most isolated runtime that this machine
    /// supports.
    pub fn listed(found: Found, options: &Options) -> Result<Self> {
        let (Found { entry, version }, cache) = (&found, &options.catalogs.cache);
        let own =
            version.runtime.builtin.as_deref().filter(|_| builtin::contains(entry)).and_then(Builtin::named);
        let runner = match (own, &version.runtime.starlark, &version.runtime.container) {
            (Some(builtin), ..) => Runner::Builtin(builtin, Version::LATEST),
            (_, Some(script), _) => {
                let file =
                    entry.file(&script.path).with_context(|| format!("{} lacks its script", entry.id()))?;
                Runner::Published { folder: cache.unpack(entry)?, script: file.path.clone() }
            }
            (.., Some(container)) if version.platform().is_none() || external::has_engine() => {
                Runner::Container(container.pinned().with_context(|| entry.id())?)
            }
            _ => Runner::Program(vec![cache.program(entry, version, None)?.to_string_lossy().into()]),
        };
        Ok(Self { name: entry.id(), runner, catalog_entry: Some(Arc::new(found)) })
    }

    /// If the package names any catalog, requires a trusted catalog to list the image, and pins the
    /// image to the listed digest.
    pub fn only_as_listed(self, first: &[Arc<Catalog>], options: &Options) -> Result<Self> {
        let image: &Image = match &self.runner {
            Runner::Container(image) if options.catalogs.are_named() => image,
            _ => return Ok(self),
        };
        let found = options.catalogs.image(first, image)?.with_context(|| {
            format!(
                "no trusted catalog lists the image {}, and this package names its catalogs",
                image.as_str()
            )
        })?;
        let container = found.version.runtime.container.as_ref().context("the entry has no image")?;
        Ok(Self {
            runner: Runner::Container(container.pinned()?),
            catalog_entry: Some(Arc::new(found)),
            ..self
        })
    }

    /// Resolves a command without `--allow-exec`. It must have no arguments, and a trusted catalog
    /// must list the executable's digest.
    pub(crate) fn verified_program(
        command: &str,
        folder: &Path,
        first: &[Arc<Catalog>],
        options: &Options,
    ) -> Result<Self> {
        let file = folder.join(command);
        let Some(found) =
            command.contains('/').then(|| options.catalogs.program(first, &file)).transpose()?.flatten()
        else {
            let unlisted =
                if options.catalogs.are_named() { ", and no trusted catalog has its SHA-256" } else { "" };
            bail!("this step runs `{command}` on this machine{unlisted}; pass --allow-exec to let it");
        };
        // Run the verified copy in the cache, because the original could change after the check.
        let program = options.catalogs.cache.program(&found.entry, &found.version, Some(&file))?;
        let runner = Runner::Program(vec![program.to_string_lossy().into()]);
        Ok(Self { name: command.into(), runner, catalog_entry: Some(Arc::new(found)) })
    }

    /// Returns the container settings of the function's catalog entry, including the access that it
    /// grants.
    pub(crate) fn container(&self) -> Option<&Container> {
        self.catalog_entry.as_ref()?.version.runtime.container.as_ref()
    }

    /// Validates a configuration against the function's catalog entry, and returns it with defaults
    /// filled in. `file` is used to locate errors.
    pub(crate) fn validate_config(
        &self,
        config: Option<&Node>,
        file: Option<&File>,
        options: &Options,
        findings: &mut Vec<Finding>,
    ) -> Result<Option<Node>> {
        let (Some(Found { entry, version }), Some(config)) = (self.catalog_entry.as_deref(), config) else {
            return Ok(config.cloned());
        };
        self.refuse_undeclared(config, options).with_context(|| entry.id())?;
        let ([api_version, kind], expected) = (identity(config), entry.api_version(version));
        if kind == "ConfigMap" && version.config_map {
            return Ok(Some(config.clone()));
        }
        ensure!(
            (api_version, kind) == (&*expected, entry.kind()),
            "{} takes a {} of {expected}, and not a {kind} of {api_version}",
            entry.id(),
            entry.kind()
        );
        let schema = Schema::of_resource(&version.schema.open_api)
            .map_err(|error| anyhow!("{}: {error}", entry.id()))?;
        let mut config = config.clone();
        schema.fill_defaults(&mut config);
        for mismatch in schema.check(&config) {
            let placed = file.map(|file| file.error(mismatch.span, &mismatch.message).to_string());
            findings.push(Finding::new(Severity::Error, placed.unwrap_or(mismatch.message)));
        }
        ensure!(findings.is_empty(), crate::builtins::Reported);
        Ok(Some(config))
    }

    /// Rejects a configuration that requests network access or mounts that are not granted. Running
    /// without them would fail obscurely, or give a wrong result.
    fn refuse_undeclared(&self, config: &Node, options: &Options) -> Result<()> {
        let text =
            RUNTIME_ANNOTATIONS.iter().find_map(|key| config.at(&["metadata", "annotations", key])?.as_str());
        let asked = funi_yaml::parse_one(text.unwrap_or_default(), SourceId::NONE).unwrap_or_default();
        let (asks, granted) = (|key| asked.at(&["container", key]), self.container());
        let has_network = options.network || granted.is_some_and(|it| it.require_network);
        ensure!(
            has_network || asks("network").is_none_or(|it| it.is_null() || it.as_bool() == Some(false)),
            "its configuration asks for the network, which its entry does not declare with `requireNetwork`"
        );
        let has_mounts = !options.mounts.is_empty() || granted.is_some_and(|it| it.require_storage_mount);
        ensure!(
            has_mounts || asks("mounts").is_none_or(|it| it.elements().is_empty()),
            "its configuration asks for mounts, which its entry does not declare with `requireStorageMount`"
        );
        Ok(())
    }
}
