//! The guide's transcript is true, from its first command to its last.

use crate::harness::Desk;
use crate::support::{Process, free_port, repository};

/// Each `$ COMMAND` of the `console` blocks, with the output shown under it. A here-document is a part of its command.
fn transcript(markdown: &str) -> Vec<(String, String)> {
    let blocks = markdown.split("```console\n").skip(1).filter_map(|block| block.split("```").next());
    let mut steps: Vec<(String, String)> = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match (line.strip_prefix("$ "), steps.last_mut()) {
            (_, Some((command, _))) if command.contains("<<END") && !command.ends_with("\nEND") => {
                command.extend(["\n", line]);
            }
            (Some(command), _) => steps.push((command.into(), String::new())),
            (None, last) => last.unwrap().1.extend([line, "\n"]),
        }
    }
    steps
}

/// `…` stands for any text.
fn shows(printed: &str, shown: &str) -> bool {
    let mut parts = shown.split('…').map(str::trim);
    parts.try_fold(printed, |rest, part| rest.split_once(part).map(|it| it.1)).is_some()
}

#[test]
fn the_guide_is_true() {
    let desk = Desk::new();
    let (site, gateway) = (desk.serve(), format!("127.0.0.1:{}", free_port()));
    let guide = std::fs::read_to_string(repository().join("docs/sharing.md")).unwrap();
    let guide = guide.replace("https://fn.acme.example", &site).replace("127.0.0.1:8080", &gateway);
    let steps = transcript(&guide);
    assert!(steps.len() > 15);
    let mut servers = Vec::new();
    for (command, shown) in steps {
        if let Some(command) = command.strip_suffix(" &") {
            let server =
                Process::start(desk.shell(&format!("exec {command} --listen {gateway} --dashboard off")));
            crate::support::eventually(&shown, || shows(&server.output(), &shown).then_some(()));
            servers.push(server);
        } else if command.starts_with("curl") {
            // An edit goes live a moment after it is saved.
            crate::support::eventually(&shown, || shows(&desk.run(&command).1, &shown).then_some(()));
        } else {
            let (passed, printed) = desk.run(&command);
            assert!(
                passed != shown.starts_with("error") && shows(&printed, &shown),
                "{command} printed:\n{printed}"
            );
        }
    }
}
