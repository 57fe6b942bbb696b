//! Documents that keep their text.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use rayon::prelude::*;

use crate::edit::{Caution, splice};
use crate::parse::parse_part;
use crate::{Error, Layout, Node, SourceId, scan};

/// How many documents are worth a task on another thread.
const BATCH: usize = 32;

/// One document of a text. Together they hold all of it, but for a byte-order mark.
#[derive(Clone, Debug)]
pub struct Document {
    file: Arc<String>,
    range: Range<usize>,
    root: Option<Node>,
}

/// An edit whose text would not read back as the intended values.
#[derive(Debug, thiserror::Error)]
#[error("the change cannot be written into this document's text so that it reads back")]
pub struct Unwritable;

impl Document {
    pub fn read_all(file: &Arc<String>, source: SourceId) -> Result<Vec<Self>, Error> {
        let alias_weight = AtomicUsize::new(0);
        let read = |range: Range<usize>| {
            let root = parse_part(file, range.clone(), source, &alias_weight)?;
            Ok(Self { file: Arc::clone(file), range, root })
        };
        let parts = split(file);
        if parts.len() <= BATCH {
            return parts.into_iter().map(read).collect();
        }
        let documents: Vec<_> = parts.into_par_iter().with_min_len(BATCH).map(read).collect();
        documents.into_iter().collect()
    }

    /// The value, unless there are only comments.
    pub fn root(&self) -> Option<&Node> {
        self.root.as_ref()
    }

    /// The text, from its `---` if it has one.
    pub fn text(&self) -> &str {
        &self.file[self.range.clone()]
    }

    pub fn layout(&self) -> Layout {
        self.root.as_ref().map_or(Layout::COMPACT, |root| Layout::of(&self.file, root))
    }

    /// The text with the values of `new`. All that they do not touch stays, byte for byte.
    pub fn rewrite(&self, new: &Node) -> Result<Cow<'_, str>, Unwritable> {
        let old = self.root.as_ref().ok_or(Unwritable)?;
        let new = old.updated_to(new);
        if new.is_clone_of(old) {
            return Ok(self.text().into());
        }
        let reads_back = |text: &String| {
            crate::parse(text, SourceId::NONE).is_ok_and(|read| read == std::slice::from_ref(&new))
        };
        let attempt = |caution| splice(&self.file[..self.range.end], self.range.start, old, &new, caution);
        Caution::RISING.into_iter().map(attempt).find(reads_back).map(Cow::Owned).ok_or(Unwritable)
    }
}

/// Cuts a text before each `---` and after each `...`. No value can hold such a line.
pub(crate) fn split(text: &str) -> Vec<Range<usize>> {
    let mut start = scan::bom_length(text);
    let mut parts = Vec::new();
    let mut has_marker = false;
    let line_starts = memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).map(|end| end + 1);
    for line in std::iter::once(start).chain(line_starts) {
        let cut = match &text.as_bytes()[line..] {
            [_, _, _, next, ..] if !next.is_ascii_whitespace() => continue,
            [b'.', b'.', b'.', ..] => {
                has_marker = false;
                scan::next_line(text, line)
            }
            [b'-', b'-', b'-', ..] => {
                let follows_directive = !has_marker && text[scan::skip_blank(text, start)..].starts_with('%');
                has_marker = true;
                if follows_directive { start } else { line }
            }
            _ => continue,
        };
        if cut > start {
            parts.push(std::mem::replace(&mut start, cut)..cut);
        }
    }
    parts.extend((start < text.len()).then_some(start..text.len()));
    parts
}
