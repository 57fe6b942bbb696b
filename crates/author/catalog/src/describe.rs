//! Describes an entry for people. Both the website and `funi catalog show` use this module.

use std::fmt::Write;

use funi_model::printable;
use serde_json::{Value as Json, json};

use crate::entry::Runtime;
use crate::readme::Readme;
use crate::schema::COMMON_FIELDS;
use crate::urls::is_url;
use crate::{Entry, Example, FunctionExample, TemplateExample, Version, table};

pub(crate) struct Parameter {
    pub name: String,
    pub kind: String,
    pub is_required: bool,
    pub default: Option<String>,
    /// The description, followed by the constraints on the value.
    pub description: String,
}

impl Parameter {
    fn new(name: String, declaration: &Json, default: Option<&Json>, is_required: bool) -> Self {
        let kind = match (declaration["type"].as_str(), default) {
            (Some(kind), _) => kind,
            (_, Some(default)) => funi_yaml::Node::from(default).type_name(),
            _ => "any",
        };
        let mut sentences: Vec<_> =
            declaration["description"].as_str().map(str::trim).map(String::from).into_iter().collect();
        if let Some(choices) = declaration["enum"].as_array() {
            sentences.push(format!("One of {}", choices.iter().map(text).collect::<Vec<_>>().join(", ")));
        }
        for (key, words) in [("minimum", "At least"), ("maximum", "At most")] {
            sentences.extend(declaration.get(key).map(|value| format!("{words} {}", text(value))));
        }
        sentences.extend(declaration["pattern"].as_str().map(|pattern| format!("Matches `{pattern}`")));
        let description = sentences.iter().map(|it| it.trim_end_matches('.')).collect::<Vec<_>>().join(". ");
        let default = default.map(|it| if it == "" { it.to_string() } else { text(it) });
        Self { name, kind: kind.into(), is_required, default, description }
    }
}

fn text(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn fields(schema: &Json, prefix: &str, rows: &mut Vec<Parameter>) {
    for (key, field) in schema["properties"].as_object().into_iter().flatten() {
        if prefix.is_empty() && COMMON_FIELDS.contains(&key.as_str()) {
            continue;
        }
        let name = format!("{prefix}{key}");
        // A map that only groups other fields needs no row.
        if field.get("properties").is_none() || field.get("description").is_some() {
            let is_required = schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == key));
            rows.push(Parameter::new(name.clone(), field, field.get("default"), is_required));
        }
        fields(field, &format!("{name}."), rows);
        fields(&field["items"], &format!("{name}[]."), rows);
    }
}

/// Lists a template's parameters, or the configuration fields of one version of a function.
pub(crate) fn parameters(entry: &Entry, version: Option<&Version>) -> Vec<Parameter> {
    let declared =
        |it: &Json| Parameter::new(text(&it["name"]), it, it.get("value"), it.get("value").is_none());
    let mut rows: Vec<_> = entry.params.iter().map(declared).collect();
    if let Some(version) = version {
        fields(&version.schema.open_api, "", &mut rows);
    }
    rows
}

/// One piece of an entry's documentation.
pub(crate) enum DocItem<'a> {
    Markdown(&'a str),
    Link(&'a str),
    /// An example's description, and its panels as pairs of title and text.
    Example(String, Vec<(String, String)>),
}

fn doc_item<'a>(entry: &'a Entry, place: &'a str) -> Option<DocItem<'a>> {
    if is_url(place) {
        return Some(DocItem::Link(place));
    }
    let file = entry.file(place)?;
    if file.has_extension(&["md", "markdown"]) {
        return file.text().map(|text| DocItem::Markdown(Readme::parse(text).after(&entry.description)));
    }
    if !entry.example_files().contains(&file) {
        let name = file.path.rsplit('/').next().unwrap_or_default();
        return Some(DocItem::Example(name.into(), vec![(file.path.clone(), file.text()?.into())]));
    }
    Some(match entry.example(file).ok()? {
        Example::Function(example) => DocItem::Example(example.description.clone(), function_panels(example)),
        Example::Template(example) => {
            DocItem::Example(example.description.clone(), template_panels(entry, &example))
        }
    })
}

pub(crate) fn usage<'a>(entry: &'a Entry, version: Option<&'a Version>) -> Option<DocItem<'a>> {
    doc_item(entry, version.map_or("README.md", |it| &it.usage))
        .filter(|it| !matches!(it, DocItem::Markdown("")))
}

pub(crate) fn examples<'a>(entry: &'a Entry, version: Option<&'a Version>) -> Vec<DocItem<'a>> {
    match version {
        Some(version) => version.examples.iter().filter_map(|place| doc_item(entry, place)).collect(),
        None => entry.example_files().iter().filter_map(|file| doc_item(entry, &file.path)).collect(),
    }
}

fn function_panels(example: FunctionExample) -> Vec<(String, String)> {
    let panels = [
        ("Configuration", example.config),
        ("Input", example.input),
        ("Output", example.expected.unwrap_or_default()),
        (if example.fails { "Fails with" } else { "Reports" }, example.reports.join("\n")),
    ];
    panels
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(title, text)| (title.into(), text))
        .collect()
}

fn template_panels(entry: &Entry, example: &TemplateExample) -> Vec<(String, String)> {
    let resource = example.resource(&entry.name, &json!({"name": entry.id(), "version": entry.release}));
    let mut panels = vec![(text(&resource["kind"]), funi_yaml::emit(&resource.into()))];
    if let Some(request) = &example.request {
        let headers =
            request.headers.iter().flat_map(|(name, value)| [name, ": ", value, "\n"]).collect::<String>();
        panels.push((
            "Request".into(),
            format!("{} {}\n{headers}\n{}", request.method(), request.path(), request.body),
        ));
    }
    if let Some(expected) = &example.expected {
        let sent = expected.sent.iter().flatten();
        panels.extend(sent.map(|(output, bodies)| (format!("Sent to {output}"), bodies.join("\n"))));
        let title = if example.request.is_some() { "Reply" } else { "Output" };
        let status = expected.status.map(|status| format!(", with status {status}")).unwrap_or_default();
        panels.extend(expected.output.clone().map(|output| (format!("{title}{status}"), output)));
    }
    panels
}

/// Describes each way in which a function can run, and what access it then has.
pub(crate) fn runtimes(runtime: &Runtime) -> Vec<String> {
    let mut ways = Vec::new();
    ways.extend(
        runtime.builtin.as_ref().map(|name| format!("A built-in function, which `image: {name}` names too")),
    );
    ways.extend(runtime.starlark.as_ref().map(|_| "A Starlark script, which needs no container".into()));
    if let Some(container) = &runtime.container {
        let network = if container.require_network { "with the network" } else { "without a network" };
        let files = if container.require_storage_mount { ", reading the package's files" } else { "" };
        ways.push(format!("The image {}, {network}{files}", container.image));
    }
    if let Some(exec) = &runtime.exec {
        let platforms: Vec<_> = exec.platforms.iter().map(|it| format!("{}/{}", it.os, it.arch)).collect();
        ways.push(format!("An executable for {}, with all your rights", platforms.join(", ")));
    }
    ways
}

/// Renders the entry as Markdown that reads well in a terminal. `releases` lists all its releases
/// in the catalog.
pub fn markdown(entry: &Entry, releases: &[String]) -> String {
    let mut out = format!("# {}\n\n{}\n\n", entry.id(), entry.description.trim());
    let others: Vec<_> = releases.iter().filter(|it| **it != entry.release).cloned().collect();
    let files: Vec<_> = entry.code().map(|file| &*file.path).collect();
    let digest = if entry.is_template() { entry.digest.to_string() } else { String::new() };
    facts(
        &mut out,
        &[
            ("Release", &entry.release),
            ("Other releases", &others.join(", ")),
            ("Digest", &digest),
            ("Licence", &entry.license),
            ("Home", &entry.home),
            ("Maintainers", &entry.maintainers.join(", ")),
            ("Tags", &entry.tags.join(", ")),
            ("Files", &files.join(", ")),
        ],
    );
    if entry.is_template() {
        details(&mut out, entry, None);
    }
    for version in &entry.versions {
        out.push_str(if entry.versions.len() > 1 { "\n" } else { "" });
        facts(
            &mut out,
            &[
                ("Configuration", &format!("`{}` of `{}`", entry.kind(), entry.api_version(version))),
                ("Runs as", &runtimes(&version.runtime).join("; ")),
                ("Licence", &version.license),
            ],
        );
        details(&mut out, entry, Some(version));
    }
    printable(&out)
}

fn facts(out: &mut String, facts: &[(&str, &str)]) {
    out.extend(
        facts.iter().filter(|(_, it)| !it.is_empty()).flat_map(|(name, it)| ["- ", name, ": ", it, "\n"]),
    );
}

fn details(out: &mut String, entry: &Entry, version: Option<&Version>) {
    if let Some(usage) = usage(entry, version) {
        write_doc_item(out, &usage);
    }
    let cell = |text: &str| text.replace('|', "\\|").replace('\n', " ");
    let row = |it: &Parameter| {
        let unset = if it.is_required { "required" } else { "" };
        let default = it.default.as_ref().map_or(unset.into(), |default| format!("`{}`", cell(default)));
        [format!("| `{}`", it.name), it.kind.clone(), default, cell(&it.description) + " |"]
    };
    let rows: Vec<_> = parameters(entry, version).iter().map(row).collect();
    if !rows.is_empty() {
        let head = [["| Parameter", "Type", "Default", "Meaning |"], ["| ---", "---", "---", "--- |"]];
        out.extend(["\n", &table(&[&head.map(|row| row.map(String::from))[..], &rows].concat(), " | ")]);
    }
    for example in examples(entry, version) {
        write_doc_item(out, &example);
    }
}

fn write_doc_item(out: &mut String, doc_item: &DocItem<'_>) {
    match doc_item {
        DocItem::Markdown(text) => out.extend(["\n", text, "\n"]),
        DocItem::Link(url) => out.extend(["\nSee <", url, ">.\n"]),
        DocItem::Example(description, panels) => {
            _ = writeln!(out, "\n{}", format!("**Example.** {}", description.trim()).trim_end());
            for (title, text) in panels {
                _ = writeln!(out, "\n{title}:\n");
                text.trim_end()
                    .lines()
                    .for_each(|line| _ = writeln!(out, "{}", format!("    {line}").trim_end()));
            }
        }
    }
}
