//! What the `starlark` crate parses as it is, it also parses after the rewriting.
#![no_main]

use funi_starlark::starlark::syntax::{AstModule, Dialect};

libfuzzer_sys::fuzz_target!(|source: &str| {
    let Err(failure) = funi_starlark::parse("fuzz.star", source) else { return };
    // Line ends are changed on purpose, and the limits keep the parser's stack safe.
    if source.contains('\r') || failure.message.contains("more than") {
        return;
    }
    let dialect = Dialect { enable_top_level_stmt: true, ..Dialect::Standard };
    assert!(AstModule::parse("fuzz.star", source.to_owned(), &dialect).is_err(), "{}", failure.message);
});
