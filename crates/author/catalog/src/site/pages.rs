//! The shared page layout, the home page with its search, and the page of a publisher.

use std::collections::BTreeSet;

use maud::{DOCTYPE, Markup, html};

use super::{PAGES, PublisherSection};
use crate::Summary;
use crate::layout::{AGGREGATE, CATALOGS, LATEST};
use crate::urls::is_url;

/// The number of cards on the home page. `site.js` shows the same number at first, and more on
/// request.
const FIRST_CARDS: usize = 24;
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'";
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E\
    %3Cpath fill='%230b6e63' d='M2 7l12-5v8L2 15z'/%3E%3C/svg%3E";

/// Wraps content in the shared layout. `root` is the relative path from the page to the site's
/// root.
pub(super) fn frame(site: &str, page: Option<&str>, root: &str, content: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="referrer" content="no-referrer";
                title { @if let Some(page) = page { (page) " · " } (site) }
                link rel="icon" href=(ICON);
                link rel="stylesheet" href={ (root) "assets/site.css" };
                @if page.is_none() { script defer src="assets/entries.js" {} }
                script defer src={ (root) "assets/site.js" } {}
            }
            body {
                header { a.brand href={ (root) "index.html" } { (site) } }
                main { (content) }
                footer {
                    "A listing is no endorsement: each publisher answers for its own entries. "
                    a href={ (root) (CATALOGS) "/" (AGGREGATE) "/" (LATEST) } { "All entries as one catalog" }
                }
            }
        }
    }
}

/// Renders a URL from a publisher as a link if it is HTTP or HTTPS, and otherwise as text.
pub(super) fn link(url: &str) -> Markup {
    let shown = url.split_once("://").map_or(url, |(_, rest)| rest);
    html! { @if is_url(url) { a href=(url) rel="nofollow" { (shown) } } @else { (url) } }
}

/// Renders text with a copy button. `site.js` replaces each `.site` element with the site's
/// address.
pub(super) fn copyable(text: &Markup) -> Markup {
    // A command may wrap across lines, but YAML may not.
    html! { .copyable.command[text.0.starts_with("funi ")] {
        pre tabindex="0" { code { (text) } }
        button type="button" hidden { "Copy" }
    } }
}

impl PublisherSection<'_> {
    /// Whether this is the built-in publisher, whose entries need neither a grant nor an
    /// annotation.
    pub(super) fn is_builtin(&self) -> bool {
        self.publisher.name == crate::layout::BUILTIN_PUBLISHER
    }

    pub(super) fn grant(&self) -> Markup {
        html! { @if !self.is_builtin() { " --trusted-catalog " (self.pinned()) } }
    }

    pub(super) fn annotation(&self) -> Markup {
        html! { @if !self.is_builtin() { "  annotations:\n    funi.dev/catalogs: " (self.pinned()) "\n" } }
    }

    fn pinned(&self) -> Markup {
        html! { span.site { "SITE/" } (self.catalog_path) "@" (self.catalog_digest) }
    }
}

fn card(summary: &Summary, root: &str) -> Markup {
    let (publisher, name) = summary.name.split_once('/').unwrap_or_default();
    let is_template = summary.is_template();
    html! {
        li.card {
            a href={ (root) (PAGES) "/" (summary.name) ".html" } {
                span.publisher { (publisher) "/" } span.name { (name) }
            }
            p { (summary.description) }
            .facts {
                span.kind.template[is_template] { (if is_template { "Template" } else { "Configuration" }) }
                span.version { (summary.version) }
                span.tags { (summary.tags.join(" · ")) }
            }
        }
    }
}

pub(super) fn home(site: &str, sections: &[PublisherSection<'_>], summaries: &[Summary]) -> Markup {
    let tags: BTreeSet<_> = summaries.iter().flat_map(|summary| &summary.tags).collect();
    let blank = Summary {
        name: "/".into(),
        kind: String::new(),
        version: String::new(),
        description: String::new(),
        tags: Vec::new(),
    };
    let content = html! {
        h1 { "Find a function" }
        p.lead { "Templates to serve or run, and functions over Kubernetes configuration." }
        form #search role="search" {
            input name="q" type="search" placeholder="Name, tag or description" aria-label="Search" autocomplete="off";
            select name="publisher" aria-label="Publisher" {
                option value="" { "All publishers" }
                @for section in sections { option { (section.publisher.name) } }
            }
            select name="tag" aria-label="Tag" {
                option value="" { "All tags" }
                @for tag in tags { option { (tag) } }
            }
            select name="kind" aria-label="Kind" {
                option value="" { "All kinds" }
                option value="template" { "Templates" }
                option value="function" { "Configuration" }
            }
        }
        p #count role="status" { (summaries.len()) (if summaries.len() == 1 { " entry" } else { " entries" }) }
        ul #results .cards { @for summary in summaries.iter().take(FIRST_CARDS) { (card(summary, "")) } }
        template #card { (card(&blank, "")) }
        button #more type="button" hidden { "Show more" }
        h2 { "Publishers" }
        ul.publishers {
            @for PublisherSection { publisher, entries, .. } in sections {
                li { a href={ (PAGES) "/" (publisher.name) ".html" } { (publisher.name) " " span { (entries.len()) } } }
            }
        }
    };
    frame(site, None, "", &content)
}

pub(super) fn publisher(site: &str, section: &PublisherSection<'_>) -> Markup {
    let publisher = section.publisher;
    let folder = format!("{CATALOGS}/{}", publisher.name);
    let snapshot = section.catalog_path.rsplit('/').next().unwrap_or_default().trim_end_matches(".yaml");
    let content = html! {
        h1 { (publisher.name) }
        @if !publisher.description.is_empty() { p.lead { (publisher.description) } }
        .columns {
            article {
                h2 { "Trust this publisher" }
                @if section.is_builtin() {
                    p { "These entries are a part of " code { "funi" } ", and need no grant." }
                } @else {
                    p { "Its present snapshot, which never changes:" }
                    (copyable(&html! { "funi catalog trust " (section.pinned()) }))
                }
                @if !publisher.public_key.is_empty() {
                    p {
                        "Or whatever it signs from now on. Save "
                        a href={ "../" (folder) "/key.pub" } download={ (publisher.name) ".pub" } { "its key" }
                        ", and compare it with a copy that you have from the publisher:"
                    }
                    (copyable(&html! {
                        "funi catalog trust " span.site { "SITE/" } (folder) "/" (LATEST)
                        " --key " (publisher.name) ".pub"
                    }))
                }
            }
            aside { dl {
                dt { "Type" } dd { (publisher.kind) @if !publisher.domain.is_empty() { ", at " (publisher.domain) } }
                @if !publisher.home.is_empty() { dt { "Home" } dd { (link(&publisher.home)) } }
                dt { "Maintainers" } @for maintainer in &publisher.maintainers { dd { (maintainer) } }
                dt { "Snapshot" } dd { a href={ "../" (section.catalog_path) } { (snapshot) } }
            } }
        }
        h2 { "Entries" }
        ul.cards { @for releases in &section.entries { (card(&releases[0].summary(), "../")) } }
    };
    frame(site, Some(&publisher.name), "../", &content)
}
