//! Finds what runs a function.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use funi_catalog::{Found, range};
use funi_host::engine::Image;

use crate::builtins::{Builtin, STARLARK, Version};
use crate::pipeline::{Options, outside};

pub const DEFAULT_IMAGE_PREFIX: &str = "ghcr.io/kptdev/krm-functions-catalog/";

const FORMER_IMAGE_PREFIX: &str = "gcr.io/kpt-fn/";

/// Up to these minor versions, a function was succeeded before the catalog moved. kpt can pull
/// those images, once they are saved in a Kptfile, from the former address.
const FORMER_SERIES: [(&str, u32); 3] = [("set-namespace", 3), ("set-labels", 1), ("starlark", 3)];

/// From these minor versions on, a function sorts what it returns.
const SORTING_SERIES: [(&str, u32); 4] =
    [("set-namespace", 3), ("set-labels", 2), ("set-image", 1), ("apply-replacements", 1)];

/// The images below these are built in.
const CATALOGS: [&str; 3] = [DEFAULT_IMAGE_PREFIX, FORMER_IMAGE_PREFIX, "builtins/"];

#[derive(Clone, Debug)]
pub struct Function {
    /// The image or the command, as logs and results show it.
    pub(crate) name: String,
    pub(crate) runner: Runner,
    /// Its entry in a catalog, if it was found through one.
    pub(crate) listing: Option<Arc<Found>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Runner {
    Builtin(&'static Builtin, Version),
    /// The built-in Starlark, with this file as its script.
    Script(PathBuf),
    /// The built-in Starlark, with a script from the files of a catalog's entry.
    Published {
        folder: PathBuf,
        script: String,
    },
    Program(Vec<String>),
    Container(Image),
}

impl Function {
    /// `tag` takes the place of the image's own, and may be a range of versions.
    pub fn image(image: &str, tag: Option<&str>, options: &Options) -> Result<Self> {
        let image: Image = with_prefix(image, options).parse()?;
        let repository = image.repository();
        let builtin = CATALOGS.iter().find_map(|catalog| Builtin::named(repository.strip_prefix(catalog)?));
        let image = match tag {
            Some(range) if range::is_range(range) => {
                let known = (1..=5).flat_map(|minor| (0..10).map(move |patch| format!("v0.{minor}.{patch}")));
                let (tags, holder, mend) = match builtin {
                    Some(_) => (known.collect(), "funi has", ""),
                    None if options.catalogs.are_named() => {
                        (options.catalogs.tags(repository)?, "the trusted catalogs list", "")
                    }
                    None => (outside::local_tags(&image)?, "this machine has", "; pull one"),
                };
                let missing = || format!("{holder} no {repository} with a tag in `{range}`{mend}");
                format!("{repository}:{}", range::newest(range, tags)?.with_context(missing)?).parse()?
            }
            Some(tag) => format!("{repository}:{tag}").parse()?,
            None => image,
        };
        let name = image.as_str().into();
        let runner = match builtin.zip(Version::from_tag(image.tag().unwrap_or("latest"))) {
            Some((builtin, version)) => Runner::Builtin(builtin, version),
            None => Runner::Container(image),
        };
        Ok(Self { name, runner, listing: None })
    }

    /// `command` is split into words as a shell would, but no shell runs it. A relative path that
    /// leads nowhere from the current folder is tried from `folder`.
    pub fn program(command: &str, folder: &Path) -> Result<Self> {
        let words = shlex::split(command).filter(|words| !words.is_empty());
        let mut words = words.with_context(|| format!("`{command}` is not a command"))?;
        if words[0].contains('/') && !Path::new(&words[0]).exists() && folder.join(&words[0]).exists() {
            words[0] = folder.join(&words[0]).to_string_lossy().into();
        }
        Ok(Self { name: command.into(), runner: Runner::Program(words), listing: None })
    }

    pub fn script(path: &Path) -> Result<Self> {
        let real = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { name: path.display().to_string(), runner: Runner::Script(real), listing: None })
    }

    /// The built-in function that a configuration's kind is meant for.
    pub fn for_config(config: &funi_yaml::Node) -> Option<Self> {
        let builtin = Builtin::for_config(config)?;
        Some(Self {
            name: builtin.name.into(),
            runner: Runner::Builtin(builtin, Version::LATEST),
            listing: None,
        })
    }

    pub(crate) fn builtin(&self) -> Option<(&'static Builtin, Version)> {
        match self.runner {
            Runner::Builtin(builtin, version) => Some((builtin, version)),
            Runner::Script(_) | Runner::Published { .. } => Some((&STARLARK, Version::LATEST)),
            Runner::Program(_) | Runner::Container(_) => None,
        }
    }

    pub(crate) fn sorts_its_output(&self) -> bool {
        self.builtin().is_some_and(|(builtin, version)| {
            SORTING_SERIES.iter().any(|&(name, minor)| name == builtin.name && version.minor >= minor)
        })
    }

    /// Gets the function ready while the caller reads the package.
    pub fn prepare(&self) {
        if self.builtin().is_some_and(|(builtin, _)| builtin.name == STARLARK.name) {
            crate::builtins::prepare_starlark();
        }
    }

    pub fn is_container(&self) -> bool {
        matches!(self.runner, Runner::Container(_))
    }

    pub fn is_built_in(&self) -> bool {
        self.builtin().is_some()
    }
}

pub(crate) fn with_prefix(image: &str, options: &Options) -> String {
    let (name, tag) = image.split_once(':').unwrap_or((image, ""));
    let is_former =
        |&(known, minor)| name == known && Version::from_tag(tag).is_some_and(|it| it.minor <= minor);
    let default =
        if FORMER_SERIES.iter().any(is_former) { FORMER_IMAGE_PREFIX } else { DEFAULT_IMAGE_PREFIX };
    let prefix = options.image_prefix.as_deref().unwrap_or(default).trim_end_matches('/');
    if image.contains('/') { image.into() } else { format!("{prefix}/{image}") }
}

/// The same for every way to name one image of the catalog.
pub(crate) fn short_name(image: &str) -> &str {
    CATALOGS.iter().find_map(|catalog| image.strip_prefix(catalog)).unwrap_or(image)
}
