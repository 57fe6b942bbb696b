//! Packages with handlers.

use crate::support::{Package, Up, eventually, outcome};

/// A package whose stack has the one function `f`, with these files in its folder.
pub(crate) fn handler(lang: &str, files: &[(&str, &str)]) -> Package {
    let package = stack(&format!("f: {{lang: {lang}, handler: ./f}}"));
    for (name, text) in files {
        package.write(&format!("f/{name}"), text);
    }
    package
}

/// `functions` is flow-style YAML.
pub(crate) fn stack(functions: &str) -> Package {
    let package = Package::new("");
    package.write("stack.yaml", &format!("provider: {{name: openfaas}}\nfunctions: {{{functions}}}\n"));
    package
}

/// What `funi ARGUMENTS` prints, or else what it complains of.
pub(crate) fn funi(package: &Package, arguments: &str) -> Result<String, String> {
    outcome(package.funi().args(shlex::split(arguments).unwrap()), "")
}

pub(crate) fn read(package: &Package, name: &str) -> String {
    std::fs::read_to_string(package.path().join(name)).unwrap()
}

#[track_caller]
pub(crate) fn until_answers(up: &Up, target: &str, text: &str) {
    eventually(text, || (up.get(target).text() == text).then_some(()));
}
