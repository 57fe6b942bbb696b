//! The cached form of a catalog, indexed so that a lookup reads only a few hundred bytes and the
//! matching entries.
//!
//! The file holds a row count, then the sorted rows of (key hash, offset, length), and then the
//! JSON values. Each number is a little-endian `u64`.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use funi_host::engine::Image;
use rayon::prelude::*;
use serde::de::DeserializeOwned;

use crate::document::Document;
use crate::entry::by_name;
use crate::{Digest, Entry, Reference, Summary, builtin};

const ROW_BYTES: u64 = 24;

/// A key by which entries are looked up.
#[derive(Clone, Copy)]
pub(crate) enum Key<'a> {
    Name(&'a str),
    Kind {
        api_version: &'a str,
        kind: &'a str,
    },
    /// The repository of an image.
    Image(&'a str),
    Program(Digest),
    Summaries,
}

impl Key<'_> {
    fn hash(self) -> u64 {
        let text = match self {
            Self::Name(name) => format!("name {name}"),
            Self::Kind { api_version, kind } => format!("kind {api_version} {kind}"),
            Self::Image(repository) => format!("image {repository}"),
            Self::Program(digest) => format!("program {digest}"),
            Self::Summaries => "summaries".into(),
        };
        Digest::of(text).prefix()
    }
}

fn hashes(entry: &Entry) -> Vec<u64> {
    let mut hashes = vec![Key::Name(&entry.id()).hash()];
    for version in &entry.versions {
        hashes.push(Key::Kind { api_version: &entry.api_version(version), kind: entry.kind() }.hash());
        let image = version.runtime.container.as_ref().and_then(|it| it.image.parse::<Image>().ok());
        hashes.extend(image.map(|image| Key::Image(image.repository()).hash()));
        let platforms = version.runtime.exec.iter().flat_map(|exec| &exec.platforms);
        hashes.extend(platforms.filter_map(|it| Some(Key::Program(it.sha256.parse().ok()?).hash())));
    }
    hashes
}

/// Encodes a catalog as an index, leaving out entries that would shadow built-in ones.
pub(crate) fn encode(document: &Document) -> Result<Vec<u8>> {
    let entries: Vec<_> = document.entries.iter().filter(|entry| builtin::clash(entry).is_none()).collect();
    let summaries: Vec<_> = by_name(entries.iter().copied()).iter().map(|all| all[0].summary()).collect();
    let encode = |entry: &&Entry| Ok((hashes(entry), serde_json::to_vec(entry)?));
    let mut values: Vec<_> = entries.par_iter().map(encode).collect::<Result<_>>()?;
    values.push((vec![Key::Summaries.hash()], serde_json::to_vec(&summaries)?));

    let (mut rows, mut offset) = (Vec::new(), 0);
    for (hashes, value) in &values {
        rows.extend(hashes.iter().map(|hash| [*hash, offset, value.len() as u64]));
        offset += value.len() as u64;
    }
    rows.sort_unstable();
    rows.dedup();
    let numbers = std::iter::once(rows.len() as u64).chain(rows.into_iter().flatten());
    let mut bytes: Vec<_> = numbers.flat_map(u64::to_le_bytes).collect();
    for (_, value) in values {
        bytes.extend(value);
    }
    Ok(bytes)
}

/// A catalog that the user trusts.
#[derive(Debug)]
pub struct Catalog {
    pub(crate) reference: Reference,
    pub(crate) digest: Digest,
    pub(crate) file: File,
    pub(crate) path: PathBuf,
}

impl Catalog {
    /// Returns the values for a key, in the catalog's order. Hashes can collide, so the caller must
    /// check each value.
    pub(crate) fn find<T: DeserializeOwned>(&self, key: Key<'_>) -> Result<Vec<T>> {
        self.read(key.hash()).with_context(|| {
            format!(
                "the cached copy of {} is damaged; remove {}",
                self.reference.location,
                self.path.display()
            )
        })
    }

    pub(crate) fn summaries(&self) -> Result<Vec<Summary>> {
        Ok(self.find(Key::Summaries)?.pop().unwrap_or_default())
    }

    fn numbers<const N: usize>(&self, offset: u64) -> Result<[u64; N]> {
        let mut bytes = [[0; 8]; N];
        self.file.read_exact_at(bytes.as_flattened_mut(), offset)?;
        Ok(bytes.map(u64::from_le_bytes))
    }

    fn read<T: DeserializeOwned>(&self, wanted: u64) -> Result<Vec<T>> {
        let ([count], size) = (self.numbers(0)?, self.file.metadata()?.len());
        ensure!(count < size / ROW_BYTES + 1, "it is cut short");
        let row = |index| self.numbers::<3>(8 + index * ROW_BYTES);
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if row(middle)?[0] < wanted { (middle + 1, high) } else { (low, middle) };
        }
        let mut found = Vec::new();
        for index in low..count {
            let [hash, offset, length] = row(index)?;
            if hash != wanted {
                break;
            }
            ensure!(offset.saturating_add(length) < size, "it is cut short");
            let mut value = vec![0; length.try_into()?];
            self.file.read_exact_at(&mut value, 8 + count * ROW_BYTES + offset)?;
            found.push(serde_json::from_slice(&value)?);
        }
        Ok(found)
    }
}
