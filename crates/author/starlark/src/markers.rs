//! The text that the rewriter inserts into a source, which error locations have to discount.

/// The prefix of every helper function's name.
pub(crate) const HELPER_PREFIX: &str = "__funi";

/// The call inserted before a `return` that is a function's whole body, so that the function is not
/// inlined.
pub(crate) const KEEP_FRAME: &str = "__funi_frame(); ";

/// A line break added by the rewriter. Its marker comment lets errors report the original line
/// numbers.
pub(crate) const INSERTED_BREAK: &str = "#\u{1}\n";
