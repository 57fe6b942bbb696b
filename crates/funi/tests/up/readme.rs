//! The README's commands do what it says.

use std::path::Path;
use std::process::Command;

use crate::support::{FUNI, Package, repository, transcript};

#[test]
fn the_readme_is_true() {
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    let steps = transcript(&readme);
    let ((first, banner), rest) = steps.split_first().unwrap();
    let arguments = first.strip_prefix("cargo run --release -- up ").unwrap();
    let up = Package::new("").up_with(|command| {
        command.current_dir(repository()).args(arguments.split(' '));
    });
    let here = |text: &str| text.replace("127.0.0.1:8080", &up.address);
    for line in banner.lines() {
        up.process.wait_for(&here(line));
    }

    let path = format!("{}:{}", Path::new(FUNI).parent().unwrap().display(), std::env::var("PATH").unwrap());
    assert!(rest.len() >= 5);
    for (command, shown) in rest {
        let mut shell = Command::new("sh");
        shell.args(["-c", &here(command)]).current_dir(repository()).env("PATH", &path).env("no_proxy", "*");
        shell.env("XDG_STATE_HOME", up.package.home()).env("OPENFAAS_URL", format!("http://{}", up.address));
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
        let printed = String::from_utf8(output.stdout).unwrap();
        // `…` stands for lines that are left out.
        let mut rest = printed.as_str();
        for part in here(shown).split("…\n").map(str::trim_end) {
            rest = rest.split_once(part).unwrap_or_else(|| panic!("{command} printed:\n{printed}")).1;
        }
    }
}
