//! Generates a registry's website: static files that work from any host or folder, and load nothing
//! from other hosts.

mod entry;
mod markdown;
mod pages;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;

use crate::entry::Publisher;
use crate::{Digest, Entry};

const PAGES: &str = "functions";

pub(crate) fn would_overwrite(out: &Path) -> bool {
    ["index.html", "assets", PAGES].iter().any(|name| out.join(name).exists())
}

/// What the website shows of one publisher. `entries` holds the releases of each entry, newest
/// first.
pub(crate) struct PublisherSection<'a> {
    pub publisher: &'a Publisher,
    /// The path of the publisher's newest catalog, relative to the site's root.
    pub catalog_path: &'a str,
    pub catalog_digest: Digest,
    pub entries: Vec<Vec<&'a Entry>>,
}

/// Writes the website, and removes the pages of entries and publishers that no longer exist.
pub(crate) fn write(out: &Path, title: &str, sections: &[PublisherSection<'_>]) -> Result<()> {
    let mut summaries: Vec<_> =
        sections.iter().flat_map(|section| &section.entries).map(|all| all[0].summary()).collect();
    summaries.sort_by(|a, b| a.name.cmp(&b.name));

    let put = |path: String, text: &str| -> Result<PathBuf> {
        let path = out.join(path);
        if !std::fs::read(&path).is_ok_and(|bytes| bytes == text.as_bytes()) {
            fs_err::write(&path, text)?;
        }
        Ok(path)
    };
    fs_err::create_dir_all(out.join("assets"))?;
    put("assets/site.css".into(), include_str!("../assets/site.css"))?;
    put("assets/site.js".into(), include_str!("../assets/site.js"))?;
    // The search data is a script and not JSON, because a page opened from a local folder cannot
    // use `fetch`.
    put("assets/entries.js".into(), &format!("window.entries = {};\n", serde_json::to_string(&summaries)?))?;
    put("index.html".into(), &pages::home(title, sections, &summaries).0)?;

    let mut pages = HashSet::new();
    for section in sections {
        fs_err::create_dir_all(out.join(PAGES).join(&section.publisher.name))?;
        pages.insert(put(
            format!("{PAGES}/{}.html", section.publisher.name),
            &pages::publisher(title, section).0,
        )?);
        let page = |all: &Vec<&Entry>| {
            put(format!("{PAGES}/{}.html", all[0].id()), &entry::page(title, section, all).0)
        };
        pages.extend(section.entries.par_iter().map(page).collect::<Result<Vec<_>>>()?);
    }
    remove_other_pages(&out.join(PAGES), &pages)
}

fn remove_other_pages(folder: &Path, pages: &HashSet<PathBuf>) -> Result<()> {
    for item in folder.read_dir().into_iter().flatten().flatten() {
        let path = item.path();
        if item.file_type()?.is_dir() {
            remove_other_pages(&path, pages)?;
        } else if path.extension().is_some_and(|it| it == "html") && !pages.contains(&path) {
            fs_err::remove_file(path)?;
        }
    }
    Ok(())
}
