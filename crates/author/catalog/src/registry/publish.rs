//! Builds a registry's catalogs and its website. The same sources, date and former catalogs give the same bytes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use funi_host::files::write_whole;
use jiff::civil::Date;
use rayon::prelude::*;

use super::{AGGREGATE, CATALOGS, LATEST, Registry};
use crate::document::Document;
use crate::entry::Publisher;
use crate::fetch::{read, signature_path};
use crate::{Digest, Entry, Snapshot, site};

/// The newest content of one catalog.
pub struct Edition {
    /// From the built folder.
    pub path: String,
    pub digest: Digest,
    pub is_new: bool,
    /// The entries that the former edition had, and this one lacks.
    pub withdrawn: Vec<String>,
    name: String,
    text: String,
}

impl Registry {
    /// Gives the publishers' editions, and then the aggregate's. If one is refused, nothing is written.
    pub fn build(&self, out: &Path, date: Date, title: &str) -> Result<Vec<Edition>> {
        // Two builds at once would give one snapshot's name to two contents.
        fs_err::create_dir_all(out)?;
        let turn = fs_err::File::open(out)?;
        turn.file().lock()?;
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
        site::write(out, title, self, &editions)?;
        Ok(editions)
    }
}

fn remove(path: &Path) -> Result<()> {
    Ok(if path.exists() { fs_err::remove_file(path) } else { Ok(()) }?)
}

/// The newest that a folder has. The aggregate has no dated files, and tells its snapshot itself.
fn former(folder: &Path, name: &str) -> Result<Option<(Snapshot, Vec<u8>)>> {
    if name == AGGREGATE {
        let Ok(bytes) = read(&folder.join(LATEST)) else { return Ok(None) };
        let head = String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]);
        let head = head.split("\nspec:").next().unwrap_or_default();
        return Ok(Document::parse(head.as_bytes())?.snapshot.map(|snapshot| (snapshot, bytes)));
    }
    snapshots(folder).pop().map(|(snapshot, path)| Ok((snapshot, read(&path)?))).transpose()
}

/// The dated files, oldest first.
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
            let (former, body) = (former(&folder, name)?, Document::body(publishers, entries));
            let same = former.as_ref().filter(|(snapshot, bytes)| {
                bytes.strip_prefix(Document::head(name, *snapshot).as_bytes()) == Some(body.as_bytes())
            });
            let withdrawn = if same.is_none() { compare(&folder, entries)? } else { Vec::new() };
            let snapshot =
                same.map_or_else(|| Snapshot::after(former.as_ref().map(|it| it.0), date), |it| Ok(it.0))?;
            let text = Document::head(name, snapshot) + &body;
            ensure!(
                text.len() <= crate::fetch::MOST_BYTES,
                "it is larger than {} MiB",
                crate::fetch::MOST_BYTES >> 20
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

/// Refuses a release that any snapshot has with other content. Gives the entries that are gone since the newest.
fn compare(folder: &Path, entries: &[&Entry]) -> Result<Vec<String>> {
    let digests: HashMap<_, _> = entries.iter().map(|entry| (entry.full_id(), entry.digest)).collect();
    let compare = |(_, path): &(Snapshot, PathBuf)| {
        let former =
            Document::parse(&read(path)?).with_context(|| format!("cannot read {}", path.display()))?;
        let mut withdrawn = Vec::new();
        for entry in &former.entries {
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
