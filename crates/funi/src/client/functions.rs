//! `funi list`, `describe` and `remove`.

use funi_api::wire::{FunctionStatus, Removal};
use funi_model::Id;
use funi_outbound::reqwest::Method;

use super::connection::GatewayArgs;
use super::output::OutputArgs;

#[derive(Debug, clap::Args)]
pub(crate) struct ListArgs {
    #[command(flatten)]
    gateway: GatewayArgs,

    /// List every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Debug, clap::Args)]
pub(crate) struct DescribeArgs {
    /// NAME or NAME.NAMESPACE
    function: String,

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
    let mut functions = Vec::<FunctionStatus>::new();
    if args.all_namespaces {
        for namespace in gateway.read::<Vec<String>>(Method::GET, "namespaces", &[]).await? {
            functions.extend(
                gateway.read::<Vec<_>>(Method::GET, "functions", &[("namespace", &namespace)]).await?,
            );
        }
    } else {
        functions = gateway.read(Method::GET, "functions", &gateway.in_namespace()).await?;
    }
    let row = |function: &FunctionStatus| {
        let name = if args.all_namespaces {
            Id::new(&function.name, &function.namespace).to_string()
        } else {
            function.name.clone()
        };
        [name, state(function), replicas(function), calls(function), code(function)]
    };
    let heading = ["NAME", "STATUS", "REPLICAS", "CALLS", "CODE"].map(String::from);
    args.output.print(&functions, [heading].into_iter().chain(functions.iter().map(row)))
}

pub(super) async fn describe(args: DescribeArgs) -> anyhow::Result<()> {
    let gateway = args.gateway.connect()?;
    let id = gateway.function(&args.function)?;
    let query = [("namespace", id.namespace.as_str()), ("usage", "1")];
    let function: FunctionStatus =
        gateway.read(Method::GET, &format!("function/{}", id.name), &query).await?;
    let one = |value: String| vec![value];
    let pairs = |map: &Option<std::collections::BTreeMap<String, String>>| {
        map.iter().flatten().map(|(name, value)| format!("{name}={value}")).collect()
    };
    let usage = function
        .usage
        .map(|usage| format!("{:.0}m CPU, {:.1} MiB", usage.cpu, usage.total_memory_bytes / 1_048_576.0));
    let fields: [(&str, Vec<String>); 19] = [
        ("Name", one(id.to_string())),
        ("Status", one(state(&function))),
        ("Reason", Vec::from_iter(function.stalled.clone())),
        ("Events", function.event_faults.clone()),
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
    let rows = fields.into_iter().flat_map(|(name, values)| {
        let names = [format!("{name}:")].into_iter().chain(std::iter::repeat(String::new()));
        names.zip(values).map(<[String; 2]>::from)
    });
    args.output.print(&function, rows)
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
