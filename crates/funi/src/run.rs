//! `funi run`: runs a template once, to completion.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, ensure};
use funi_local::{Database, Failure, LocalReplicas, LocalStore, RunOptions, StateFolder};
use funi_model::{DEFAULT_NAMESPACE, Id, Source};
use funi_package::Request;
use serde_json::json;

use crate::package::{TrustArgs, load_sound};
use crate::serving::{self, Signals};
use crate::up;

/// Of the `FunctionRun` that stands for the command line.
const NAME: &str = "funi-run";
/// What a shell gives for a program that Ctrl-C has ended.
const INTERRUPTED: u8 = 130;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The name of a `FunctionTemplate`, or `PUBLISHER/ENTRY[@VERSION]` from a catalog
    template: String,

    /// The files or folders that hold it [default: `.`; for a catalog's template, only if that has a Kptfile]
    #[arg(short = 'f', long = "file", value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Give a parameter a value
    #[arg(short = 'p', long = "param", value_name = "NAME=VALUE")]
    params: Vec<String>,

    /// The template's namespace
    #[arg(short, long, default_value = DEFAULT_NAMESPACE)]
    namespace: String,

    /// How often to try again after a failure
    #[arg(long, default_value_t = 0)]
    retries: u32,

    /// The time for all tries together, such as `90s`
    #[arg(long, default_value = "0")]
    timeout: String,

    /// Show a file or folder to an image: `type=bind,src=PATH,dst=PATH`, read-only without `,rw=true`
    #[arg(long = "mount", value_name = "MOUNT")]
    mounts: Vec<funi_host::engine::Mount>,

    /// Let a pipeline's `exec` steps, and the templates of catalogs, run programs of this machine
    #[arg(long)]
    allow_exec: bool,

    #[command(flatten)]
    trust: TrustArgs,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    for param in &args.params {
        ensure!(param.contains('='), "expected `-p NAME=VALUE`, found `-p {param}`");
    }
    let (name, version) =
        args.template.split_once('@').map_or((&*args.template, None), |it| (it.0, Some(it.1)));
    // A catalog's job can be run from any folder, whatever else is in it.
    let is_bare = args.paths.is_empty() && name.contains('/') && !Path::new(funi_kpt::krm::KPTFILE).exists();
    let copy = Some(Path::new(funi_catalog::copy::FOLDER).join(name)).filter(|copy| is_bare && copy.is_dir());
    let declaration = json!({
        "apiVersion": "core.openfunction.io/v1beta1",
        "kind": "FunctionRun",
        "metadata": {"name": NAME, "namespace": args.namespace},
        "spec": {"functionRef": {"name": name, "version": version}, "retries": args.retries, "timeout": args.timeout},
    });
    let package = load_sound(&Request {
        paths: args.paths.iter().cloned().chain(copy).collect(),
        is_bare,
        params: args.params.iter().map(|param| format!("{NAME}.{param}")).collect(),
        extra: Some(Source::detached("the command line", format!("{declaration:#}"))),
        runs_here: true,
        allow_exec: args.allow_exec,
        trusted_catalogs: args.trust.trusted_catalogs.clone(),
        ..Request::default()
    })?;
    let id = Id::new(NAME, &args.namespace);
    let mut declared =
        package.runs.into_iter().find(|run| run.workload.id == id).context("the run is not resolved")?;
    funi_local::choose_code(&mut declared.workload, false);
    let options = RunOptions {
        is_attached: true,
        mounts: args.mounts.iter().map(|mount| format!("--mount={}", mount.argument())).collect(),
    };

    let folder = tempfile::tempdir()?;
    let state = StateFolder::open(folder.path())?;
    let outcome = serving::run(async {
        let mut signals = Signals::listen()?;
        let store = Arc::new(LocalStore::open(Database::open(&state)?).await?);
        store.set_package(Vec::new(), package.secrets);
        // Where `funi up` serves, if it runs.
        let gateway = SocketAddr::from((Ipv4Addr::LOCALHOST, 8080));
        let no_door = Box::new(|_| Err(std::io::ErrorKind::Unsupported.into()));
        let replicas = LocalReplicas::start(store.clone(), up::machine(store, gateway, no_door)?);
        let runner = replicas.runner();
        let outcome = tokio::select! {
            outcome = runner.run(declared.workload, &options) => outcome,
            () = signals.next() => Err(Failure { status: Some(INTERRUPTED), cause: "it was interrupted".into() }),
        };
        replicas.stop().await;
        Ok(outcome)
    })?;
    Ok(outcome.map_or_else(
        |failure| {
            anstream::eprintln!("error: {} failed: {failure}", args.template);
            failure.status.unwrap_or(1).into()
        },
        |()| ExitCode::SUCCESS,
    ))
}
