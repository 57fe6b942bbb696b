//! `funi new`, which creates a handler's folder and adds it to the stack file.

mod stack;

use std::path::{Component, PathBuf};

use anyhow::{bail, ensure};
use funi_build::{BUILT_IN, BuiltIn, TEMPLATE_FOLDER, Template, without_credentials};
use funi_model::printable;
use funi_yaml::{Map, Node};

pub(crate) use self::stack::{Stack, stack_file};
use crate::template::{interruptible, tools};

const EXAMPLES: &str = "\
Examples:
  funi new hello --lang python3-http && funi up
  funi new api --lang golang-middleware --prefix registry.example/team
  funi new --list";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Lower-case letters, digits and `-`
    #[arg(required_unless_present = "list")]
    name: Option<String>,

    /// The language template
    #[arg(short, long, value_name = "NAME", default_value = "starlark")]
    lang: String,

    /// Print the language templates that there are
    #[arg(long, conflicts_with = "name")]
    list: bool,

    /// The registry and account that its image is pushed to
    #[arg(short, long, value_name = "REGISTRY/ACCOUNT", env = "OPENFAAS_PREFIX")]
    prefix: Option<String>,

    /// The folder for its code, beside the stack file [default: its name]
    #[arg(long, value_name = "DIR")]
    handler: Option<PathBuf>,

    /// The stack file to add it to [default: stack.yaml or stack.yml]
    #[arg(short = 'f', long = "yaml", visible_alias = "append", value_name = "FILE")]
    stack: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    // Lock the folder, or two concurrent runs could overwrite each other's entry in the stack file.
    let folder_lock = fs_err::File::open(".")?.into_file();
    // A failure is ignored, because not every network file system has locks.
    let _ = folder_lock.lock();
    let stack = Stack::read(args.stack.clone().or_else(stack_file))?;
    let Some(name) = &args.name else { return list(&stack) };
    funi_model::validate_name(name)?;
    let handler = args.handler.clone().unwrap_or_else(|| name.into());
    let parts: Vec<_> = handler.components().filter(|part| *part != Component::CurDir).collect();
    ensure!(
        !parts.is_empty() && parts.iter().all(|part| matches!(part, Component::Normal(_))),
        "--handler takes a folder inside that of the stack file"
    );
    let (home, handler, lang) = (stack.folder()?, parts.into_iter().collect::<PathBuf>(), args.lang.as_str());

    let mut entry: Map = [("lang", Node::from(lang)), ("handler", format!("./{}", handler.display()).into())]
        .into_iter()
        .collect();
    if lang != "starlark" {
        let prefix = args
            .prefix
            .as_deref()
            .map(|prefix| prefix.trim_end_matches('/'))
            .filter(|prefix| !prefix.is_empty());
        let image = format!("{}{name}:latest", prefix.map(|prefix| format!("{prefix}/")).unwrap_or_default());
        entry.insert("image", image.parse::<funi_host::engine::Image>()?.as_str());
    }
    let text = stack.with(name, entry)?;
    let folder = home.join(&handler);
    ensure!(
        !folder.exists(),
        "{} exists; choose another name, or another folder with --handler",
        handler.display()
    );

    let source = stack.template_sources().find(|(listed, _)| listed == lang).map(|(_, source)| source);
    let template = interruptible(Template::find(lang, &home, source.as_deref(), &tools()))?;
    let skeleton = match (&template, BuiltIn::named(lang)) {
        (Some(template), _) => template.skeleton()?,
        (None, Some(built_in)) => built_in.skeleton(),
        (None, None) => {
            let names: Vec<_> = offered(&stack)?.into_iter().map(|(name, _)| name).collect();
            bail!(
                "there is no template `{lang}`; choose one of {}, or get it with `funi template pull`",
                printable(&names.join(", "))
            );
        }
    };
    fs_err::create_dir_all(&folder)?;
    skeleton.write(&folder)?;
    funi_host::files::rewrite(&stack.path, &text, 0o666)?;

    if let Some(welcome) = template.and_then(|template| template.welcome) {
        anstream::eprintln!("{}\n", printable(welcome.trim()));
    }
    let up = args.stack.as_ref().map(|path| format!(" {}", path.display())).unwrap_or_default();
    anstream::eprintln!(
        "Created {}/, and added it to {}. Serve it with `funi up{up}`.",
        stack.path.with_file_name(handler).display(),
        stack.path.display()
    );
    Ok(())
}

/// Returns the name and description of each available template.
fn offered(stack: &Stack) -> anyhow::Result<Vec<(String, String)>> {
    let mut rows: Vec<(String, String)> = Vec::new();
    let pulled = Template::list(&stack.folder()?)
        .into_iter()
        .map(|name| (format!("In {TEMPLATE_FOLDER}/{name}"), name));
    let listed = stack
        .template_sources()
        .map(|(name, source)| (format!("From {}", without_credentials(&source)), name));
    let built_in =
        BUILT_IN.iter().map(|built_in| (built_in.description.to_owned(), built_in.name.to_owned()));
    // The templates come in order of precedence, so the first with each name wins.
    for (description, name) in pulled.chain(listed).chain(built_in) {
        if rows.iter().all(|(known, _)| *known != name) {
            rows.push((name, description));
        }
    }
    Ok(rows)
}

fn list(stack: &Stack) -> anyhow::Result<()> {
    let rows = offered(stack)?;
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    let line = |(name, description): &(String, String)| printable(&format!("{name:width$}  {description}\n"));
    crate::stdout::print(rows.iter().map(line).collect::<String>())
}
