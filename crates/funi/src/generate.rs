//! `funi generate`: OpenFaaS Function resources, from a stack file or from the function store.

mod store;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, bail, ensure};
use funi_loader::Request;
use funi_model::{DEFAULT_NAMESPACE, Deployment};
use regex::Regex;
use serde_json::{Value, json};

use crate::crds;
use crate::package::load_sound;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The stack file [default: stack.yaml or stack.yml]
    #[arg(short = 'f', long = "yaml", value_name = "FILE", conflicts_with = "from_store")]
    stack: Option<PathBuf>,

    /// The namespace of every function [default: each entry's own, else openfaas-fn]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// Only the functions whose names match this wildcard
    #[arg(long, value_name = "PATTERN", conflicts_with = "regex")]
    filter: Option<String>,

    /// Only the functions whose names match this regular expression
    #[arg(long, value_name = "PATTERN")]
    regex: Option<Regex>,

    /// What to add to each image's tag, from the Git repository of the working folder
    #[arg(long, value_name = "KIND", default_value = "latest")]
    tag: Tag,

    #[command(flatten, next_help_heading = "From the function store")]
    store: store::Args,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Tag {
    /// Nothing
    Latest,
    /// The commit
    Sha,
    /// The branch and the commit
    Branch,
    /// What `git describe` says
    Describe,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let mut functions = match args.store.fetch()? {
        Some(function) => vec![function],
        None => read_stack(args)?,
    };
    let suffix = args.tag.suffix()?;
    for function in &mut functions {
        ensure!(
            suffix.is_empty() || !function.image.contains('@'),
            "the image of `{}` is a digest, and takes no tag",
            function.service
        );
        if !function.image.rsplit('/').next().unwrap_or_default().contains(':') {
            function.image.push_str(":latest");
        }
        function.image.push_str(&suffix);
        function.namespace = args.namespace.clone().or(function.namespace.take());
        function.to_workload()?;
    }
    functions.sort_by(|one, other| one.service.cmp(&other.service));
    crds::print(functions.into_iter().map(resource))
}

fn read_stack(args: &Args) -> anyhow::Result<Vec<Deployment>> {
    let usual = || ["stack.yaml", "stack.yml"].map(PathBuf::from).into_iter().find(|path| path.exists());
    let path = args
        .stack
        .clone()
        .or_else(usual)
        .context("there is no stack.yaml or stack.yml here; give -f FILE, or --from-store NAME")?;
    let package = load_sound(&Request { paths: vec![path], ..Request::default() })?;
    let wildcard = args
        .filter
        .as_ref()
        .map(|filter| Regex::new(&format!("^{}$", regex::escape(filter).replace(r"\*", ".*"))));
    let pattern = wildcard.transpose()?.or_else(|| args.regex.clone());
    let mut functions: Vec<_> =
        package.functions.iter().map(|declared| Deployment::from(&declared.workload)).collect();
    functions.retain(|function| pattern.as_ref().is_none_or(|pattern| pattern.is_match(&function.service)));
    ensure!(!functions.is_empty(), "no function is selected");
    if let Some(function) = functions.iter().find(|function| function.image.is_empty()) {
        bail!(
            "`{}` has no image, which an OpenFaaS Function needs; `funi resolve` prints Starlark functions too",
            function.service
        );
    }
    Ok(functions)
}

fn resource(mut function: Deployment) -> Value {
    // faas-cli keeps an `fprocess` variable where it is, and a watchdog reads the two alike.
    if let Some(process) = function.env_process.take() {
        function.env_vars.get_or_insert_default().insert("fprocess".into(), process);
    }
    let mut spec = funi_cluster::function_spec(&function);
    // faas-cli prints both of these, so a switch from it shows no difference in Git.
    for key in ["limits", "requests"] {
        if let Some(Value::Object(given)) = spec.get_mut(key) {
            let both = ["memory", "cpu"].map(|name| (name.to_owned(), json!("")));
            *given = both.into_iter().chain(std::mem::take(given)).collect();
        }
    }
    let metadata = json!({"name": function.service, "namespace": function.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE)});
    json!({"apiVersion": "openfaas.com/v1", "kind": "Function", "metadata": metadata, "spec": spec})
}

impl Tag {
    fn suffix(self) -> anyhow::Result<String> {
        let commit = || git(&["rev-parse", "--short", "HEAD"]);
        Ok(match self {
            Self::Latest => String::new(),
            Self::Sha => format!("-{}", commit()?),
            Self::Branch => format!("-{}-{}", git(&["rev-parse", "--abbrev-ref", "HEAD"])?, commit()?),
            Self::Describe => format!("-{}", git(&["describe", "--tags", "--always"])?),
        })
    }
}

/// What Git prints, with the characters that a tag cannot hold replaced.
fn git(arguments: &[&str]) -> anyhow::Result<String> {
    let output = Command::new("git").args(arguments).output().context("--tag needs git")?;
    ensure!(
        output.status.success(),
        "--tag needs a Git commit: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    let is_foreign = |character: char| !character.is_ascii_alphanumeric() && !"_.-".contains(character);
    Ok(String::from_utf8_lossy(&output.stdout).trim().replace(is_foreign, "-"))
}
