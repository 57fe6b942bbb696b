//! Locations in source text.

use std::ops::Range;

/// Identifies a source text. The caller of [`parse`](crate::parse) chooses the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceId(pub u32);

impl SourceId {
    /// The source of nodes that were built and not parsed.
    pub const NONE: Self = Self(u32::MAX);
}

/// A range of bytes in one text. Offsets include any byte order mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub source: SourceId,
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// The span of nodes that were built and not parsed.
    pub const NONE: Self = Self { source: SourceId::NONE, start: 0, end: 0 };

    pub fn new(source: SourceId, range: Range<usize>) -> Self {
        let narrow = |offset| u32::try_from(offset).unwrap_or(u32::MAX);
        Self { source, start: narrow(range.start), end: narrow(range.end) }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Returns the line and column at which the span starts in `text`, both counted from 1.
    pub fn line_column(self, text: &str) -> (usize, usize) {
        let before = &text[..text.floor_char_boundary(self.start as usize)];
        let line = before.rsplit('\n').next().unwrap_or_default().trim_start_matches('\u{feff}');
        (memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1, line.chars().count() + 1)
    }
}

impl Default for Span {
    fn default() -> Self {
        Self::NONE
    }
}
