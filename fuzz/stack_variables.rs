//! Any `${…}` in a stack gives a value or an error with a place, in bounded time and memory.
#![no_main]

use std::path::Path;

use funi_model::{Chosen, File, Host, HostError, Input, ScriptProblem, Source, resolve};

struct NoFiles;

impl Host for NoFiles {
    fn is_folder(&mut self, _: &Path, _: &Path) -> Result<bool, HostError> {
        Ok(true)
    }

    fn read(&mut self, _: &Path, _: &Path) -> Result<Source, HostError> {
        Err(HostError::new("no files"))
    }

    fn check_starlark(&mut self, _: &str) -> Vec<ScriptProblem> {
        Vec::new()
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (written, value) = text.split_once('\0').unwrap_or((text, "é/b.c"));
    let stack =
        format!("provider: {{name: openfaas}}\nfunctions:\n  f:\n    image: i\n    fprocess: {written}\n");
    let variable = |name: &str| (name != "UNSET").then(|| value.to_owned());
    let file = File::parse(Source::detached("stack.yml", stack), Chosen::ByName, &variable);
    for diagnostic in resolve(Input { files: vec![file], ..Input::default() }, &mut NoFiles).diagnostics {
        assert!(diagnostic.render(false).contains("stack.yml"), "{diagnostic}");
    }
});
