//! What shells and editors get: completions, schemas, and output without colour.

use std::process::Command;

use funi_yaml::SourceId;
use serde_json::{Value, json};

const FUNI: &str = env!("CARGO_BIN_EXE_funi");

fn validator(file: &str) -> jsonschema::Validator {
    let schema = Command::new(FUNI).args(["schema", file]).output().unwrap().stdout;
    jsonschema::validator_for(&serde_json::from_slice(&schema).unwrap()).unwrap()
}

fn documents(text: &str) -> Vec<Value> {
    funi_yaml::parse(text, SourceId(0)).unwrap().iter().map(funi_yaml::Node::to_json).collect()
}

#[test]
fn the_schema_accepts_every_example() {
    let (validator, mut count) = (validator("manifest"), 0);
    for folder in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples")).unwrap() {
        let files = std::fs::read_dir(folder.unwrap().path()).unwrap().map(|entry| entry.unwrap().path());
        for file in files.filter(|path| path.extension().is_some_and(|extension| extension == "yaml")) {
            for document in documents(&std::fs::read_to_string(&file).unwrap()) {
                validator.validate(&document).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
                count += 1;
            }
        }
    }
    assert!(count > 10);
}

#[test]
fn the_schema_finds_mistakes_and_lets_placeholders_stand() {
    let validator = validator("manifest");
    let accepts = |spec: &str| {
        let header = "apiVersion: core.openfunction.io/v1beta1\nkind: Function\nmetadata: {name: f}";
        validator.is_valid(&documents(&format!("{header}\nspec: {spec}"))[0])
    };
    for spec in [
        "{functionRef: t, functionSpec: {port: '{{params.port}}'}}",
        "{serving: {params: {A: {$patch: delete}, B: 1}, outputs: [{name: a, $patch: delete}]}}",
        "{serving: {bindings: [{bindingRef: a}], pubsub: {bus: {type: pubsub.redis}}}}",
    ] {
        assert!(accepts(spec), "{spec}");
    }
    for spec in [
        "{serving: {timeot: 5s}}",
        "{functionSpec: {port: 70000}}",
        "{process: {mode: fork}}",
        "{params: [{nam: a}]}",
    ] {
        assert!(!accepts(spec), "{spec}");
    }
}

#[test]
fn the_stacks_schema_checks_entries() {
    let stack = |entry| json!({"version": 1.0, "provider": {"name": "openfaas"}, "functions": {"f": entry}});
    assert!(validator("stack").is_valid(&stack(json!({"image": "i", "skip_build": "${SKIP}"}))));
    assert!(!validator("stack").is_valid(&stack(json!({"secrets": "one"}))));
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(funi up --dash); COMP_CWORD=2
        _funi funi --dash up; echo "${COMPREPLY[@]}""#;
    assert_eq!(Command::new("bash").args(["-c", script, FUNI]).output().unwrap().stdout, b"--dashboard\n");
}

#[test]
fn no_color_beats_a_terminal() {
    let has_colour = |arguments: &[&str], no_color| {
        let mut command = Command::new(FUNI);
        let output =
            command.args(arguments).env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color).output().unwrap();
        [output.stdout, output.stderr].concat().contains(&0x1b)
    };
    for arguments in [&["--help"][..], &["resolve", "absent.yaml"], &["nonsense"]] {
        assert_eq!([has_colour(arguments, ""), has_colour(arguments, "1")], [true, false], "{arguments:?}");
    }
}
