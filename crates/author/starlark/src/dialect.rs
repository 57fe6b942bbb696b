//! Bridges the `starlark` crate to the dialect of Go's interpreter, which kpt embeds.
//!
//! A source is rewritten before it is parsed, so that what the crate lacks or does otherwise becomes
//! a call of a helper among the globals.

mod builtins;
mod format;
mod rewrite;
mod strings;
mod tokens;

use std::collections::HashMap;

use starlark::environment::{GlobalsBuilder, LibraryExtension, Module};
use starlark::syntax::{AstModule, Dialect};
use starlark::values::Value;

pub(crate) use self::format::float_text;
pub use self::format::text_of;
use crate::{Failure, Host, Place, on_large_stack};

/// The size of the largest source file.
pub const MAX_SOURCE_BYTES: usize = 1 << 20;

/// How the names of all helpers start.
pub(crate) const HELPER_PREFIX: &str = "__funi";
/// What goes before a `return` that is all of a function.
pub(crate) const KEEP_FRAME: &str = "__funi_frame(); ";
/// A line break that the source did not have.
pub(crate) const INSERTED_BREAK: &str = "#\u{1}\n";

/// Parses `source` for [`globals`]. Errors and tracebacks call it `name`.
pub fn parse(name: &str, source: &str) -> Result<AstModule, Failure> {
    parse_after("", name, source)
}

fn parse_after(prelude: &str, name: &str, source: &str) -> Result<AstModule, Failure> {
    let fault = |line, message| Failure {
        place: Some(Place { file: name.into(), line, column: None }),
        ..Failure::new(message)
    };
    if source.len() > MAX_SOURCE_BYTES {
        return Err(fault(1, format!("the script is larger than {} MiB", MAX_SOURCE_BYTES >> 20)));
    }
    let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let rewritten = rewrite::rewrite(&source)
        .map_err(|rewrite::TooDeep(at, message)| fault(source[..at].matches('\n').count() + 1, message))?;
    let dialect = Dialect {
        enable_keyword_only_arguments: true,
        enable_top_level_stmt: true,
        enable_load_reexport: false,
        ..Dialect::Standard
    };
    let mut ast = AstModule::parse(name, [prelude, &rewritten].concat(), &dialect)
        .map_err(|error| Failure { frames: Vec::new(), ..error.into() })?;
    let helpers = [("%", "__funi_percent"), ("<<", "__funi_shift")];
    ast.replace_binary_operators(&HashMap::from(helpers.map(|(sign, name)| (sign.into(), name.into()))));
    Ok(ast)
}

/// The names that every script has. Add your own, then `build`.
pub fn globals() -> GlobalsBuilder {
    GlobalsBuilder::extended_by(&[LibraryExtension::SetType, LibraryExtension::StructType])
        .with(builtins::replacements)
        .with(builtins::helpers)
}

/// Finds the first syntax error or undefined name, and runs nothing of the script.
///
/// `predeclared` are the names that the script will get beside [`globals`], such as `ctx`.
pub fn check(name: &str, source: &str, predeclared: &[&str]) -> Result<(), Failure> {
    const RESOLVED: &str = "fail: all names are resolved";
    static GLOBALS: std::sync::LazyLock<starlark::environment::Globals> =
        std::sync::LazyLock::new(|| globals().build());
    // Names are resolved before the first statement runs, and that one stops the script.
    let prelude = format!("__funi_fail('all names are resolved'){INSERTED_BREAK}");
    on_large_stack(|| {
        let ast = parse_after(&prelude, name, source)?;
        Module::with_temp_heap(|module| {
            for name in predeclared {
                module.set(name, Value::new_none());
            }
            let mut host = Host::new(&GLOBALS);
            host.call_depth = 8;
            match host.evaluator(&module).eval_module(ast, &GLOBALS).map_err(Failure::from) {
                Err(failure) if failure.message != RESOLVED => Err(Failure { frames: Vec::new(), ..failure }),
                _ => Ok(()),
            }
        })
    })?
}
