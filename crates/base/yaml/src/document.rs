//! YAML documents that keep their original text.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use rayon::prelude::*;

use crate::edit::{BlockScalarFallback, splice};
use crate::parse::parse_part;
use crate::split::split;
use crate::{Error, Layout, Node, SourceId};

/// The fewest documents that are worth parsing on another thread.
const BATCH: usize = 32;

/// One document of a text. Together, the documents cover every byte of the text except a byte order
/// mark.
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

    /// Returns the document's value, or `None` if it has only comments.
    pub fn root(&self) -> Option<&Node> {
        self.root.as_ref()
    }

    /// Returns the document's text, including its `---` if it has one.
    pub fn text(&self) -> &str {
        &self.file[self.range.clone()]
    }

    pub fn layout(&self) -> Layout {
        self.root.as_ref().map_or(Layout::COMPACT, |root| Layout::of(&self.file, root))
    }

    /// Returns the document's text with the values of `new`. Everything that they do not affect is
    /// kept byte for byte.
    pub fn rewrite(&self, new: &Node) -> Result<Cow<'_, str>, Unwritable> {
        let old = self.root.as_ref().ok_or(Unwritable)?;
        let new = old.updated_to(new);
        if new.is_clone_of(old) {
            return Ok(self.text().into());
        }
        let reads_back = |text: &String| {
            crate::parse(text, SourceId::NONE).is_ok_and(|read| read == std::slice::from_ref(&new))
        };
        let attempt = |fallback| splice(&self.file[..self.range.end], self.range.start, old, &new, fallback);
        BlockScalarFallback::IN_ORDER
            .into_iter()
            .map(attempt)
            .find(reads_back)
            .map(Cow::Owned)
            .ok_or(Unwritable)
    }
}
