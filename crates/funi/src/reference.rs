//! Generates the command reference from the CLI's definitions, and checks examples against those
//! definitions.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use clap::{Arg, Command, CommandFactory, Parser};

use crate::Cli;

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Returns every visible command, each before its subcommands.
fn commands() -> Vec<Command> {
    fn with_subcommands(command: &Command) -> Vec<Command> {
        let shown = command.get_subcommands().filter(|inner| !inner.is_hide_set());
        std::iter::once(command.clone()).chain(shown.flat_map(with_subcommands)).collect()
    }
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    with_subcommands(&root)
}

fn name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or("funi")
}

fn arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| !argument.is_hide_set() && argument.get_id() != "help")
}

fn examples(command: &Command) -> Vec<String> {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    text.lines().filter_map(|line| Some(line.strip_prefix("  ")?.to_owned())).collect()
}

fn row(argument: &Arg) -> String {
    let short = argument.get_short().filter(|_| argument.get_long().is_some());
    let spelling = short.map(|short| format!("-{short}, ")).unwrap_or_default() + &argument.to_string();
    let mut meaning = argument.get_help().map(ToString::to_string).unwrap_or_default();
    if argument.get_action().takes_values() {
        let choices: Vec<_> =
            argument.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
        if !choices.is_empty() {
            write!(meaning, " [one of {}]", choices.join(", ")).unwrap();
        }
        for default in argument.get_default_values() {
            write!(meaning, " [default: `{}`]", default.display()).unwrap();
        }
    }
    format!("| `{}` | {} |\n", spelling.replace('|', "\\|"), meaning.replace('|', "\\|"))
}

fn section(command: &Command) -> String {
    let (level, about) = ("#".repeat(name(command).split(' ').count().max(2)), command.get_about().unwrap());
    let mut text = format!("\n{level} `{}`\n\n{}.\n", name(command), about.to_string().trim_end_matches('.'));
    let rows: String = arguments(command).map(row).collect();
    if !rows.is_empty() {
        write!(text, "\n| Argument | Meaning |\n|---|---|\n{rows}").unwrap();
    }
    if !examples(command).is_empty() {
        write!(text, "\n```sh\n{}\n```\n", examples(command).join("\n")).unwrap();
    }
    text
}

#[test]
fn the_reference_of_commands_is_current() {
    let sections: String = commands().iter().map(section).collect();
    let page = format!("# Commands\n\nThis page is generated from `funi --help`.\n{sections}");
    let path = repository().join("docs/reference/commands.md");
    if std::env::var_os("FUNI_UPDATE").is_some() {
        fs_err::write(&path, &page).unwrap();
    }
    assert!(fs_err::read_to_string(path).unwrap() == page, "it is stale: run this test with FUNI_UPDATE=1");
}

#[test]
fn every_argument_is_explained_and_every_command_has_examples() {
    let (all, mut lacking) = (commands(), Vec::new());
    for command in &all {
        let unexplained = arguments(command).filter(|argument| argument.get_help().is_none());
        lacking.extend(unexplained.map(|argument| format!("{} {argument}", name(command))));
        let covers = |other: &Command| name(other) != "funi" && name(command).starts_with(name(other));
        if !command.has_subcommands() && !all.iter().any(|other| covers(other) && !examples(other).is_empty())
        {
            lacking.push(format!("{} has no example", name(command)));
        }
    }
    assert!(lacking.is_empty(), "{lacking:#?}");
}

/// Extracts each `funi` command from a line of shell.
fn calls(line: &str) -> Vec<Vec<String>> {
    let words = shlex::split(line).unwrap_or_default();
    let parts = words.split(|word| ["|", "&&", "&", "<", ">", ">>", "2>&1"].contains(&word.as_str()));
    let call =
        |part: &[String]| part.iter().skip_while(|word| word.contains('=')).cloned().collect::<Vec<_>>();
    parts.map(call).filter(|words| words.first().is_some_and(|first| first == "funi")).collect()
}

/// Other tests run the `console` blocks. The `sh` blocks depend on the reader's own setup, so they
/// are only parsed.
#[test]
fn every_example_in_help_and_docs_is_a_valid_command() {
    let mut lines = Vec::new();
    for folder in [".", "docs", "docs/reference"] {
        let files = fs_err::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().path());
        for page in files.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
            let text = fs_err::read_to_string(page).unwrap().replace("\\\n", " ");
            let blocks = text.split("```sh\n").skip(1).filter_map(|block| block.split("```").next());
            lines.extend(blocks.flat_map(str::lines).flat_map(calls));
        }
    }
    assert!(lines.len() > 30);
    let is_mistake = |error: &clap::Error| error.use_stderr();
    let error_of = |words: &Vec<String>| {
        Some(format!("{words:?}: {}", Cli::try_parse_from(words).err().filter(is_mistake)?))
    };
    let errors: Vec<_> = lines.iter().filter_map(error_of).collect();
    assert!(errors.is_empty(), "{}", errors.join("\n"));
}
