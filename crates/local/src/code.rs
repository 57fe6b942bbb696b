//! Chooses, of the ways that a workload gives to run its code, the one that this machine uses.

use funi_model::{Handler, Process, Workload};

pub(crate) enum Code<'a> {
    Starlark { file: &'a str, source: &'a str },
    Process(&'a Process),
}

impl<'a> Code<'a> {
    /// The error says why none of them can run.
    pub(crate) fn choose(workload: &'a Workload) -> Result<Self, String> {
        match (&workload.process, &workload.handler, &workload.image) {
            (Some(process), ..) => Ok(Self::Process(process)),
            (_, Some(Handler::Starlark { file, source }), _) => Ok(Self::Starlark { file, source }),
            (_, _, Some(_)) => Err("running an `image` is not supported".to_owned()),
            (_, Some(Handler::Template { lang, .. }), _) => {
                Err(format!("running `lang: {lang}` from source is not supported; give it an `image`"))
            }
            (None, None, None) => Err("it has no `handler`, `process` or `image`".to_owned()),
        }
    }
}
