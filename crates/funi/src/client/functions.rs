//! `funi list`, `describe` and `remove`.

use anyhow::Context;
use funi_api::wire::{FunctionStatus, PACKAGE_ERROR, RUN_COUNT, Removal};
use funi_model::{Id, printable};
use funi_outbound::reqwest::Method;

use super::connection::GatewayArgs;
use super::output::{OutputArgs, labelled, one_line};
use super::runs;

#[derive(Debug, clap::Args)]
pub(crate) struct ListArgs {
    #[command(flatten)]
    gateway: GatewayArgs,

    /// List every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    /// List only the runs. JSON has them only with this flag
    #[arg(long)]
    runs: bool,

    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Debug, clap::Args)]
pub(crate) struct DescribeArgs {
    /// NAME or NAME.NAMESPACE
    function: String,

    /// Show the run of this name, even if a function has it too
    #[arg(long)]
    run: bool,

    #[command(flatten)]
    gateway: GatewayArgs,

    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Debug, clap::Args)]
pub(crate) struct RemoveArgs {
    /// NAME or NAME.NAMESPACE
    #[arg(value_name = "FUNCTION", required = true)]
    functions: Vec<String>,

    #[command(flatten)]
    gateway: GatewayArgs,
}

pub(super) async fn list(args: ListArgs) -> anyhow::Result<()> {
    let gateway = args.gateway.connect()?;
    if args.runs {
        return runs::list(
            &runs::read_all(&gateway, args.all_namespaces).await?,
            args.all_namespaces,
            &args.output,
        );
    }
    let namespaces = if args.all_namespaces {
        gateway.read::<Vec<String>>(Method::GET, "namespaces", &[]).await?.into_iter().map(Some).collect()
    } else {
        vec![gateway.namespace.clone()]
    };
    let (mut functions, mut package_error, mut has_runs) = (Vec::<FunctionStatus>::new(), None, false);
    for namespace in &namespaces {
        let query = Vec::from_iter(namespace.as_deref().map(|namespace| ("namespace", namespace)));
        let (listed, mut headers) =
            gateway.read_with_headers::<Vec<_>>(Method::GET, "functions", &query).await?;
        functions.extend(listed);
        package_error = headers.remove(PACKAGE_ERROR);
        has_runs |= headers.contains_key(RUN_COUNT);
    }
    let row = |function: &FunctionStatus| {
        let name = if args.all_namespaces {
            Id::new(&function.name, &function.namespace).to_string()
        } else {
            function.name.clone()
        };
        let reason = function.reason.as_deref().map(one_line).unwrap_or_default();
        [name, state(function), replicas(function), calls(function), code(function), reason]
    };
    let reason = if functions.iter().any(|function| function.reason.is_some()) { "REASON" } else { "" };
    let heading = ["NAME", "STATUS", "REPLICAS", "CALLS", "CODE", reason].map(String::from);
    args.output.print(&functions, [heading].into_iter().chain(functions.iter().map(row)))?;
    if has_runs && !args.output.is_json() {
        crate::stdout::print("\n")?;
        runs::list(&runs::read_all(&gateway, args.all_namespaces).await?, args.all_namespaces, &args.output)?;
    }
    if let Some(error) = package_error {
        let error = percent_encoding::percent_decode(error.as_bytes()).decode_utf8_lossy();
        anstream::eprintln!("warning: the package has errors, so no edit goes live: {}", printable(&error));
    }
    Ok(())
}

pub(super) async fn describe(args: DescribeArgs) -> anyhow::Result<()> {
    let gateway = args.gateway.connect()?;
    let id = gateway.function(&args.function)?;
    let query = [("namespace", id.namespace.as_str()), ("usage", "1")];
    let function: Option<FunctionStatus> = if args.run {
        None
    } else {
        gateway.read_if_found(Method::GET, &format!("function/{}", id.name), &query).await?
    };
    let Some(function) = function else {
        let run = gateway.read_if_found(Method::GET, &format!("runs/{}", id.name), &query[..1]).await?;
        let run = run.with_context(|| {
            format!("{} `{id}` does not exist", if args.run { "run" } else { "function" })
        })?;
        return runs::describe(&run, &args.output);
    };
    let reason =
        function.reason.as_ref().or(function.stalled.as_ref()).into_iter().flat_map(|reason| reason.lines());
    let reason = reason.filter(|line| !function.event_faults.iter().any(|listed| listed == line));
    let one = |value: String| vec![value];
    let pairs = |map: &Option<std::collections::BTreeMap<String, String>>| {
        map.iter().flatten().map(|(name, value)| format!("{name}={value}")).collect()
    };
    let usage = function
        .usage
        .map(|usage| format!("{:.0}m CPU, {:.1} MiB", usage.cpu, usage.total_memory_bytes / 1_048_576.0));
    let fields: [(&str, Vec<String>); 18] = [
        ("Name", one(id.to_string())),
        ("Status", one(state(&function))),
        (
            "Reason",
            reason.chain(function.event_faults.iter().map(String::as_str)).map(str::to_owned).collect(),
        ),
        ("URL", one(format!("{}/function/{id}", gateway.name))),
        ("Async URL", one(format!("{}/async-function/{id}", gateway.name))),
        ("Code", one(code(&function))),
        ("fprocess", Vec::from_iter(function.env_process.clone())),
        ("File", Vec::from_iter(function.file.clone())),
        ("Replicas", one(replicas(&function))),
        ("Calls", one(calls(&function))),
        ("Usage", Vec::from_iter(usage)),
        ("Environment", pairs(&function.env_vars)),
        ("Secrets", function.secrets.clone().unwrap_or_default()),
        ("Limits", pairs(&function.limits)),
        ("Requests", pairs(&function.requests)),
        ("Constraints", function.constraints.clone().unwrap_or_default()),
        ("Labels", pairs(&function.labels)),
        ("Annotations", pairs(&function.annotations)),
    ];
    args.output.print(&function, labelled(fields))
}

pub(super) async fn remove(args: RemoveArgs) -> anyhow::Result<()> {
    let gateway = args.gateway.connect()?;
    for name in &args.functions {
        let id = gateway.function(name)?;
        let removal = Removal { function_name: id.name.clone(), namespace: Some(id.namespace.clone()) };
        gateway.expect(gateway.write(Method::DELETE, "functions", &removal).await?).await?;
        anstream::eprintln!("Removed {id}");
    }
    Ok(())
}

fn state(function: &FunctionStatus) -> String {
    format!("{:?}", function.state())
}

fn replicas(function: &FunctionStatus) -> String {
    format!("{}/{}", function.available_replicas, function.replicas)
}

fn calls(function: &FunctionStatus) -> String {
    format!(
        "{:.0}",
        function.invocation_count.as_ref().and_then(serde_json::Number::as_f64).unwrap_or_default()
    )
}

fn code(function: &FunctionStatus) -> String {
    function.code.clone().unwrap_or_else(|| function.image.clone())
}
