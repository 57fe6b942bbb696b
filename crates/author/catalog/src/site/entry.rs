//! The page of a template or a configuration function.

use maud::{Markup, html};
use serde_json::{Value as Json, json};

use super::pages::{copyable, frame, link};
use super::{PublisherSection, markdown};
use crate::describe::{DocItem, examples, parameters, runtimes, usage};
use crate::{Entry, Example, Version};

const ROOT: &str = "../../";

/// Renders an entry's page. `releases` must have the newest first.
pub(super) fn page(site: &str, section: &PublisherSection<'_>, releases: &[&Entry]) -> Markup {
    let entry = releases[0];
    let content = html! {
        h1 { a.publisher href={ "../" (entry.publisher) ".html" } { (entry.publisher) "/" } wbr; (entry.name) }
        p.lead { (with_code(&entry.description)) }
        .columns {
            article {
                @if entry.is_template() { (template(section, releases)) }
                @for version in &entry.versions { (function(section, entry, version)) }
                (files(entry))
            }
            aside { (facts(section, releases)) }
        }
    };
    frame(site, Some(&entry.id()), ROOT, &content)
}

fn facts(section: &PublisherSection<'_>, releases: &[&Entry]) -> Markup {
    let entry = releases[0];
    let license = entry.versions.first().map_or(&entry.license, |version| &version.license);
    html! { dl {
        dt { "Kind" } dd { (if entry.is_template() { "Function template" } else { "Configuration function" }) }
        dt { "Versions" }
        dd.chips {
            @for release in releases.iter().filter(|it| it.is_template()) { a href="#releases" { (release.release) } }
            @for version in &entry.versions { a href={ "#" (version.name) } { (version.name) } }
        }
        dt { "Publisher" }
        dd { a href={ "../" (entry.publisher) ".html" } { (entry.publisher) } ", " (section.publisher.kind) }
        dt { "Maintainers" } @for maintainer in &entry.maintainers { dd { (maintainer) } }
        dt { "Licence" } dd { (license) }
        @if !entry.home.is_empty() { dt { "Home" } dd { (link(&entry.home)) } }
        @if !entry.tags.is_empty() {
            dt { "Tags" }
            dd.chips { @for tag in &entry.tags { a href={ (ROOT) "index.html?tag=" (tag) } { (tag) } } }
        }
    } }
}

fn template(section: &PublisherSection<'_>, releases: &[&Entry]) -> Markup {
    let entry = releases[0];
    let given = entry.example_files().into_iter().find_map(|file| match entry.example(file) {
        Ok(Example::Template(example)) => Some(example.params),
        _ => None,
    });
    let required =
        entry.params.iter().filter(|it| it.get("value").is_none()).filter_map(|it| it["name"].as_str());
    let value = |name| given.as_ref().and_then(|given| given.get(name)).cloned().unwrap_or_default();
    let params: Vec<Json> = required.map(|name| json!({"name": name, "value": value(name)})).collect();
    let mut spec = json!({"functionRef": {"name": entry.id(), "version": entry.release}});
    if !params.is_empty() {
        spec["params"] = params.into();
    }
    html! {
        h2 { "Use it" }
        p { "Copy it into your package:" }
        (copyable(&html! { "funi catalog get " (entry.full_id()) (section.grant()) }))
        p { "Or name it in a Function:" }
        (copyable(&html! {
            "apiVersion: core.openfunction.io/v1beta1\nkind: Function\nmetadata:\n  name: " (entry.name)
            "\n" (section.annotation())
            (funi_yaml::emit(&json!({"spec": spec}).into()))
        }))
        (details(entry, None))
        h2 #releases { "Releases" }
        .scrolls { table {
            thead { tr { th { "Release" } th { "Digest" } } }
            tbody { @for release in releases {
                tr { td { (release.release) } td { code { (release.digest) } } }
            } }
        } }
    }
}

fn function(section: &PublisherSection<'_>, entry: &Entry, version: &Version) -> Markup {
    html! {
        h2 id=(version.name) { "Use it" @if entry.versions.len() > 1 { " as " (version.name) } }
        p {
            "Its configuration is a " code { (entry.kind()) } " of " code { (entry.api_version(version)) } ". "
            @for way in runtimes(&version.runtime) { (with_code(&way)) ". " }
            @if !version.idempotent { "A second run may change more. " }
            @if !version.maintainers.is_empty() { "Maintained by " (version.maintainers.join(", ")) "." }
        }
        (copyable(&html! { "funi fn eval --fn-config " (entry.name) ".yaml" (section.grant()) }))
        p { "Or in a Kptfile:" }
        (copyable(&html! {
            @if !section.is_builtin() { "metadata:\n" } (section.annotation()) "pipeline:\n  "
            (if entry.tags.iter().any(|tag| tag == "validator") { "validators" } else { "mutators" })
            ":\n  - configPath: " (entry.name) ".yaml\n"
        }))
        (details(entry, Some(version)))
    }
}

fn details(entry: &Entry, version: Option<&Version>) -> Markup {
    let (parameters, examples) = (parameters(entry, version), examples(entry, version));
    html! {
        @if let Some(usage) = usage(entry, version) { h2 { "Usage" } (doc_item(&usage, true)) }
        @if !parameters.is_empty() {
            h2 { "Parameters" }
            table.parameters {
                thead { tr { th { "Name" } th { "Type" } th { "Default" } th { "Meaning" } } }
                tbody { @for parameter in &parameters { tr {
                    td { code { (parameter.name) } }
                    td { (parameter.kind) }
                    td {
                        @if let Some(default) = &parameter.default { code { (default) } }
                        @else if parameter.is_required { em { "required" } }
                    }
                    td { (with_code(&parameter.description)) }
                } } }
            }
        }
        @if !examples.is_empty() { h2 { "Examples" } }
        @for (index, example) in examples.iter().enumerate() { (doc_item(example, index == 0)) }
    }
}

/// Renders plain text in which backticks mark code.
fn with_code(text: &str) -> Markup {
    if text.matches('`').count() % 2 == 1 {
        return html! { (text) };
    }
    html! { @for (index, part) in text.split('`').enumerate() {
        @if index % 2 == 1 { code { (part) } } @else { (part) }
    } }
}

/// Shows the entry's files, so that users can read the code before they trust it.
fn files(entry: &Entry) -> Markup {
    const MAX_SHOWN_BYTES: usize = 64 << 10;
    let files: Vec<_> = entry.code().collect();
    html! { @if !files.is_empty() {
        h2 { "Files" }
        @for file in files { details {
            summary { (file.path) }
            @match file.text().filter(|text| text.len() <= MAX_SHOWN_BYTES) {
                Some(text) => pre tabindex="0" { code { (text.trim_end()) } },
                None => p { "It is large, or no text. " code { "funi catalog show --file" } " prints it." },
            }
        } }
    } }
}

fn doc_item(doc_item: &DocItem<'_>, is_open: bool) -> Markup {
    html! { @match doc_item {
        DocItem::Markdown(text) => { .prose { (markdown::render(text)) } }
        DocItem::Link(url) => { p { (link(url)) } }
        DocItem::Example(description, panels) => {
            details open[is_open] {
                summary { @if description.is_empty() { "An example" } (with_code(description)) }
                @for (title, text) in panels {
                    figure { figcaption { (title) } pre tabindex="0" { code { (text.trim_end()) } } }
                }
            }
        }
    } }
}
