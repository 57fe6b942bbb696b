//! A registry's website: static files that work from any host or folder, and load nothing from another.

mod entry;
mod markdown;
mod pages;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;

use crate::Entry;
use crate::entry::{Publisher, by_name};
use crate::registry::{Edition, Registry};

const PAGES: &str = "functions";

pub(crate) fn would_overwrite(out: &Path) -> bool {
    ["index.html", "assets", PAGES].iter().any(|name| out.join(name).exists())
}

/// One publisher, with the releases of each of its entries.
struct Shelf<'a> {
    publisher: &'a Publisher,
    edition: &'a Edition,
    entries: Vec<Vec<&'a Entry>>,
}

/// `editions` are in the order of the publishers.
pub(crate) fn write(out: &Path, title: &str, registry: &Registry, editions: &[Edition]) -> Result<()> {
    let shelves = registry.publishers.iter().zip(editions).map(|(publisher, edition)| {
        let own = registry.entries_of(publisher).iter().map(|listed| &listed.entry);
        Shelf { publisher, edition, entries: by_name(own) }
    });
    let shelves: Vec<_> = shelves.collect();
    let mut summaries: Vec<_> =
        shelves.iter().flat_map(|shelf| &shelf.entries).map(|all| all[0].summary()).collect();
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
    // A script, since a page that is opened from a folder may not fetch.
    put("assets/entries.js".into(), &format!("window.entries = {};\n", serde_json::to_string(&summaries)?))?;
    put("index.html".into(), &pages::home(title, &shelves, &summaries).0)?;

    let mut pages = HashSet::new();
    for shelf in &shelves {
        fs_err::create_dir_all(out.join(PAGES).join(&shelf.publisher.name))?;
        pages.insert(put(
            format!("{PAGES}/{}.html", shelf.publisher.name),
            &pages::publisher(title, shelf).0,
        )?);
        let page = |all: &Vec<&Entry>| {
            put(format!("{PAGES}/{}.html", all[0].id()), &entry::page(title, shelf, all).0)
        };
        pages.extend(shelf.entries.par_iter().map(page).collect::<Result<Vec<_>>>()?);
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
