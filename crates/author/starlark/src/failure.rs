//! Script errors, with their locations and tracebacks.

use std::fmt;

use starlark::codemap::FileSpan;

use crate::markers::{HELPER_PREFIX, INSERTED_BREAK, KEEP_FRAME};

/// How many frames a shortened traceback shows at each end.
const SHOWN_FRAMES: usize = 10;

/// A syntax or run-time error. It prints as `file:line:column: message`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub message: String,
    pub place: Option<Place>,
    /// The calls that led to the error, outermost first.
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: String,
    /// The line number. Lines and columns start at 1.
    pub line: usize,
    pub column: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub function: String,
    pub place: Place,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), place: None, frames: Vec::new() }
    }

    /// Formats the calls and the message as a multi-line traceback.
    pub fn traceback(&self) -> String {
        if self.frames.is_empty() {
            return self.to_string();
        }
        let mut lines: Vec<_> =
            self.frames.iter().map(|frame| format!("  {}: in {}", frame.place, frame.function)).collect();
        if lines.len() > 3 * SHOWN_FRAMES {
            let hidden = SHOWN_FRAMES..lines.len() - SHOWN_FRAMES;
            lines.splice(hidden.clone(), [format!("  ({} more calls)", hidden.len())]);
        }
        format!("Traceback (most recent call last):\n{}\nError: {}", lines.join("\n"), self.message)
    }
}

impl Place {
    /// Maps a span of the rewritten source back to the original. There is no column if a helper
    /// call was inserted before it on the line.
    fn of(span: &FileSpan) -> Self {
        // The lexer may report an invalid escape at an offset inside a multi-byte character.
        let source = span.file.source();
        let before = &source[..source.floor_char_boundary(span.span.begin().get() as usize)];
        let line = before.rsplit('\n').next().unwrap_or_default().replace(KEEP_FRAME, "");
        Self {
            file: span.filename().into(),
            line: before.matches('\n').count() + 1 - before.matches(INSERTED_BREAK).count(),
            column: (!line.contains(HELPER_PREFIX)).then(|| line.chars().count() + 1),
        }
    }
}

impl From<starlark::Error> for Failure {
    fn from(error: starlark::Error) -> Self {
        let place = error.span().map(Place::of);
        // The `starlark` crate pairs each call site with the callee's name, but a traceback shows
        // the caller's.
        let mut function = "<toplevel>";
        let mut frames = Vec::new();
        for call in &error.call_stack().frames {
            if let Some(location) = &call.location {
                frames.push(Frame { function: function.into(), place: Place::of(location) });
            }
            function = &call.name;
        }
        let last_call = error.call_stack().frames.last().and_then(|call| call.location.as_ref());
        if let Some(place) = place.clone().filter(|_| last_call != error.span()) {
            frames.push(Frame { function: function.into(), place });
        }
        Self { message: error.without_diagnostic().to_string(), place, frames }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        self.column.map_or(Ok(()), |column| write!(f, ":{column}"))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "{place}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Failure {}
