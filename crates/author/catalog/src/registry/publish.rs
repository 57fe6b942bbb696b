//! Builds a registry's catalogs and website. The same sources, date and earlier catalogs always
//! give the same bytes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use funi_host::files::write_whole;
use jiff::civil::Date;
use rayon::prelude::*;

use super::Registry;
use crate::document::Document;
use crate::entry::{Publisher, by_name};
use crate::files::{read, signature_path};
use crate::layout::{AGGREGATE, CATALOGS, LATEST};
use crate::{Digest, Entry, Snapshot, site};

/// The newest snapshot of one catalog.
pub struct Edition {
    /// The catalog file's path, relative to the output folder.
    pub path: String,
    pub digest: Digest,
    pub is_new: bool,
    /// The entries that were removed since the previous snapshot.
    pub withdrawn: Vec<String>,
    name: String,
    text: String,
}

impl Registry {
    /// Builds each publisher's catalog and then the aggregate, and returns them in that order. If
    /// any cannot be built, none is written.
    pub fn build(&self, out: &Path, date: Date, title: &str) -> Result<Vec<Edition>> {
        // Lock the folder, because two concurrent builds could give the same snapshot name to
        // different contents.
        fs_err::create_dir_all(out)?;
        let lock = fs_err::File::open(out)?;
        lock.file().lock()?;
        ensure!(
            out.join(CATALOGS).join(AGGREGATE).is_dir() || !site::would_overwrite(out),
            "{} holds another website; name a new folder, or one that was built before",
            out.display()
        );
        let entries: Vec<_> = self.entries.iter().map(|listed| &listed.entry).collect();
        let of_publisher = |publisher: &Publisher| {
            let own: Vec<_> = self.entries_of(publisher).iter().map(|listed| &listed.entry).collect();
            Edition::next(out, &publisher.name, std::slice::from_ref(publisher), &own, date)
        };
        let (editions, aggregate) = rayon::join(
            || self.publishers.par_iter().map(of_publisher).collect::<Result<Vec<_>>>(),
            || Edition::next(out, AGGREGATE, &self.publishers, &entries, date),
        );
        let mut editions = editions?;
        editions.push(aggregate?);
        editions.par_iter().try_for_each(|edition| edition.write(out))?;
        for publisher in &self.publishers {
            let path = out.join(CATALOGS).join(&publisher.name).join("key.pub");
            match publisher.public_key.as_bytes() {
                [] => remove(&path)?,
                key => write_whole(&path, key, 0o644)?,
            }
        }
        let sections =
            self.publishers.iter().zip(&editions).map(|(publisher, edition)| site::PublisherSection {
                publisher,
                catalog_path: &edition.path,
                catalog_digest: edition.digest,
                entries: by_name(self.entries_of(publisher).iter().map(|listed| &listed.entry)),
            });
        site::write(out, title, &sections.collect::<Vec<_>>())?;
        Ok(editions)
    }
}

fn remove(path: &Path) -> Result<()> {
    Ok(if path.exists() { fs_err::remove_file(path) } else { Ok(()) }?)
}

/// Reads the newest snapshot in a folder. The aggregate has no dated files, so its snapshot name
/// comes from its header.
fn previous(folder: &Path, name: &str) -> Result<Option<(Snapshot, Vec<u8>)>> {
    if name == AGGREGATE {
        let Ok(bytes) = read(&folder.join(LATEST)) else { return Ok(None) };
        let head = String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]);
        let head = head.split("\nspec:").next().unwrap_or_default();
        return Ok(Document::parse(head.as_bytes())?.snapshot.map(|snapshot| (snapshot, bytes)));
    }
    snapshots(folder).pop().map(|(snapshot, path)| Ok((snapshot, read(&path)?))).transpose()
}

/// Lists the dated catalog files in a folder, oldest first.
fn snapshots(folder: &Path) -> Vec<(Snapshot, PathBuf)> {
    let dated =
        |path: PathBuf| Some((path.file_name()?.to_str()?.strip_suffix(".yaml")?.parse().ok()?, path));
    let mut all: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().filter_map(|it| dated(it.path())).collect();
    all.sort();
    all
}

impl Edition {
    fn next(
        out: &Path,
        name: &str,
        publishers: &[Publisher],
        entries: &[&Entry],
        date: Date,
    ) -> Result<Self> {
        let next = || {
            let folder = out.join(CATALOGS).join(name);
            let (previous, body) = (previous(&folder, name)?, Document::body(publishers, entries));
            let same = previous.as_ref().filter(|(snapshot, bytes)| {
                bytes.strip_prefix(Document::head(name, *snapshot).as_bytes()) == Some(body.as_bytes())
            });
            let withdrawn = if same.is_none() { compare(&folder, entries)? } else { Vec::new() };
            let snapshot =
                same.map_or_else(|| Snapshot::after(previous.as_ref().map(|it| it.0), date), |it| Ok(it.0))?;
            let text = Document::head(name, snapshot) + &body;
            ensure!(
                text.len() <= crate::files::MAX_BYTES,
                "it is larger than {} MiB",
                crate::files::MAX_BYTES >> 20
            );
            let file = if name == AGGREGATE { LATEST.into() } else { format!("{snapshot}.yaml") };
            let path = format!("{CATALOGS}/{name}/{file}");
            Ok(Self {
                path,
                digest: Digest::of(&text),
                is_new: same.is_none(),
                withdrawn,
                name: name.into(),
                text,
            })
        };
        next().with_context(|| format!("cannot build the catalog `{name}`"))
    }

    fn write(&self, out: &Path) -> Result<()> {
        let (dated, latest) = (out.join(&self.path), out.join(CATALOGS).join(&self.name).join(LATEST));
        if self.is_new && dated != latest {
            write_whole(&dated, self.text.as_bytes(), 0o644)?;
        }
        if !read(&latest).is_ok_and(|bytes| bytes == self.text.as_bytes()) {
            remove(&signature_path(&latest))?;
            write_whole(&latest, self.text.as_bytes(), 0o644)?;
        }
        Ok(())
    }
}

/// Fails if any snapshot has one of these template releases with different content. Returns the
/// entries that were removed since the newest snapshot.
fn compare(folder: &Path, entries: &[&Entry]) -> Result<Vec<String>> {
    let digests: HashMap<_, _> = entries.iter().map(|entry| (entry.full_id(), entry.digest)).collect();
    let compare = |(_, path): &(Snapshot, PathBuf)| {
        let previous =
            Document::parse(&read(path)?).with_context(|| format!("cannot read {}", path.display()))?;
        let mut withdrawn = Vec::new();
        for entry in &previous.entries {
            match digests.get(&entry.full_id()) {
                Some(digest) => ensure!(
                    !entry.is_template() || *digest == entry.digest,
                    "{} was published with other content; raise its `spec.release`",
                    entry.full_id()
                ),
                None => withdrawn.push(entry.full_id()),
            }
        }
        Ok(withdrawn)
    };
    Ok(snapshots(folder).par_iter().map(compare).collect::<Result<Vec<_>>>()?.pop().unwrap_or_default())
}
