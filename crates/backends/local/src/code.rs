//! Chooses, of the ways that a workload gives to run its code, the one that this machine uses.

use std::path::Path;

use funi_build::Language;
use funi_model::{Handler, Metric, Process, ProcessMode, Resources, Workload};

pub(crate) enum Code<'a> {
    Starlark {
        file: &'a str,
        source: &'a str,
    },
    Process(&'a Process),
    /// A handler in a built-in language, with its folder.
    Source(&'a str, &'a Path),
    /// An image that is built here.
    Build,
    Image(&'a str),
}

impl<'a> Code<'a> {
    /// `can_build` is what `funi_build::can_build` said. The error says why none of them can run.
    pub(crate) fn choose(workload: &'a Workload, can_build: bool) -> Result<Self, String> {
        match (&workload.process, &workload.handler, &workload.image) {
            (Some(process), ..) => Ok(Self::Process(process)),
            (_, Some(Handler::Starlark { file, source }), image)
                if !workload.prefers_image || image.is_none() =>
            {
                Ok(Self::Starlark { file, source })
            }
            (_, Some(Handler::Template { lang, path }), _) if can_build && !workload.prefers_image => {
                Ok(Language::named(lang).map_or(Self::Build, |_| Self::Source(lang, path)))
            }
            _ if can_build => Ok(Self::Build),
            (_, _, Some(image)) => Ok(Self::Image(image)),
            _ => Err("it has no `handler`, `process` or `image`".to_owned()),
        }
    }

    /// The settings that have no effect when the code runs this way.
    pub(crate) fn ignored(&self, workload: &Workload) -> Vec<&'static str> {
        let is_image = matches!(self, Self::Image(_) | Self::Build);
        let is_forked = matches!(self, Self::Process(process) if process.mode != ProcessMode::Http);
        let is_lost = |resources: &Resources| {
            if is_image { !resources.extended.is_empty() } else { *resources != Resources::default() }
        };
        let settings = [
            ("constraints", !workload.constraints.is_empty()),
            (if is_image { "limits other than cpu and memory" } else { "limits" }, is_lost(&workload.limits)),
            (
                if is_image { "requests other than cpu and memory" } else { "requests" },
                is_lost(&workload.requests),
            ),
            ("a read-only root", workload.read_only_root && !is_image),
            (
                "health checks",
                is_forked && (workload.liveness.path.is_some() || workload.readiness.path.is_some()),
            ),
            (
                "scaling on cpu",
                workload.scaling.metric == Metric::Cpu && (is_forked || !cfg!(target_os = "linux")),
            ),
        ];
        settings.into_iter().filter_map(|(name, is_ignored)| is_ignored.then_some(name)).collect()
    }
}
