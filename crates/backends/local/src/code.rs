//! What this machine makes of a function's [`Code`].

use funi_build::Language;
use funi_model::{Code, Metric, ProcessMode, Resources, Workload};

/// Settles the one question that resolving leaves open, because the answer depends on this machine: whether a handler
/// runs from source, is built into an image, or gives way to the manifest's `image`.
///
/// Returns the reason if a handler cannot be built and the `image` runs instead.
pub fn choose_code(workload: &mut Workload, prefers_images: bool) -> Option<anyhow::Error> {
    let image = workload.image.clone();
    match &workload.code {
        Code::Starlark(_) if prefers_images && workload.build.is_some() => {
            workload.code = Code::RepositoryImage
        }
        Code::Starlark(_) if prefers_images => workload.code = Code::Image(image?),
        Code::Source(handler) => match funi_build::can_build(workload) {
            Ok(()) if !prefers_images && Language::named(&handler.lang).is_some() => {}
            Ok(()) => workload.code = Code::HandlerImage(handler.clone()),
            Err(cause) => {
                // `funi new` names an image after its function alone, and a registry has a stranger's image under
                // that name. Such a function keeps its handler, and stalls.
                workload.code = Code::Image(image.filter(|image| image.contains('/'))?);
                return Some(cause);
            }
        },
        _ => {}
    }
    None
}

/// The settings that have no effect on this machine for the function's kind of code.
pub(crate) fn unsupported_settings(workload: &Workload) -> Vec<&'static str> {
    let is_image = workload.code.is_image();
    let is_forked = matches!(&workload.code, Code::Process(process) if process.mode != ProcessMode::Http);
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
