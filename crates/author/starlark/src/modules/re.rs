//! The `re.star` module. Its return values follow kpt's module, which differs from Python's.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use allocative::Allocative;
use anyhow::Result;
use regex::Regex;
use starlark::environment::{GlobalsBuilder, Methods, MethodsBuilder};
use starlark::values::none::NoneOr;
use starlark::values::tuple::AllocTuple;
use starlark::values::{
    NoSerialize, ProvidesStaticType, StarlarkPagablePanic, StarlarkValue, starlark_value,
};
use starlark::{methods_static, starlark_module, starlark_simple_value};

const CACHED_PATTERNS: usize = 256;

type Strings = AllocTuple<Vec<String>>;

#[derive(Clone, Debug, ProvidesStaticType, NoSerialize, StarlarkPagablePanic, Allocative)]
#[allocative(skip)]
struct Pattern(Arc<Regex>);
starlark_simple_value!(Pattern);

impl Pattern {
    /// Compiles a pattern through a cache, because scripts tend to use the same pattern for every
    /// resource.
    fn new(pattern: &str) -> Result<Self> {
        thread_local!(static CACHE: RefCell<HashMap<String, Pattern>> = RefCell::default());
        CACHE.with_borrow_mut(|cache| {
            if let Some(known) = cache.get(pattern) {
                return Ok(known.clone());
            }
            if cache.len() == CACHED_PATTERNS {
                cache.clear();
            }
            let compiled = Self(Arc::new(crate::compile_re2(pattern)?));
            Ok(cache.entry(pattern.into()).or_insert(compiled).clone())
        })
    }

    fn search(&self, text: &str) -> NoneOr<Vec<usize>> {
        NoneOr::from_option(self.0.find(text).map(|found| vec![found.start(), found.end()]))
    }

    fn matches(&self, text: &str) -> Vec<Strings> {
        let groups = |found: regex::Captures<'_>| {
            AllocTuple(found.iter().map(|group| group.map_or("", |group| group.as_str()).into()).collect())
        };
        self.0.captures_iter(text).map(groups).collect()
    }

    fn find_all(&self, text: &str) -> Strings {
        AllocTuple(self.0.find_iter(text).map(|found| found.as_str().into()).collect())
    }

    /// Splits text at each match. As in Go, an empty match at either end produces no piece.
    fn split(&self, text: &str, max_pieces: i32) -> Strings {
        let cuts = self.0.find_iter(text).filter(|cut| cut.end() > 0 && cut.start() < text.len());
        let max_cuts = usize::try_from(max_pieces.saturating_sub(1)).unwrap_or(usize::MAX);
        let mut start = 0;
        let mut pieces: Vec<String> = cuts
            .take(max_cuts)
            .map(|cut| text[std::mem::replace(&mut start, cut.end())..cut.start()].into())
            .collect();
        pieces.push(text[start..].into());
        AllocTuple(pieces)
    }

    fn replace(&self, text: &str, replacement: &str) -> String {
        self.0.replace_all(text, replacement).into_owned()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

methods_static!(METHODS = methods);

#[starlark_value(type = "regexp")]
impl<'v> StarlarkValue<'v> for Pattern {
    fn get_methods() -> Option<&'static Methods> {
        Some(METHODS.methods())
    }
}

// kpt accepts `flags` and `count` but ignores them, and a script must give the same result here.

#[starlark_module]
fn methods(builder: &mut MethodsBuilder) {
    fn search(this: &Pattern, string: &str, flags: Option<i32>) -> anyhow::Result<NoneOr<Vec<usize>>> {
        let _ = flags;
        Ok(this.search(string))
    }

    fn r#match(this: &Pattern, string: &str, flags: Option<i32>) -> anyhow::Result<Vec<Strings>> {
        let _ = flags;
        Ok(this.matches(string))
    }

    fn findall(this: &Pattern, string: &str, flags: Option<i32>) -> anyhow::Result<Strings> {
        let _ = flags;
        Ok(this.find_all(string))
    }

    fn split(
        this: &Pattern,
        string: &str,
        maxsplit: Option<i32>,
        flags: Option<i32>,
    ) -> anyhow::Result<Strings> {
        let _ = flags;
        Ok(this.split(string, maxsplit.unwrap_or(0)))
    }

    fn sub(
        this: &Pattern,
        repl: &str,
        string: &str,
        count: Option<i32>,
        flags: Option<i32>,
    ) -> anyhow::Result<String> {
        let _ = (count, flags);
        Ok(this.replace(string, repl))
    }
}

#[starlark_module]
pub(super) fn members(builder: &mut GlobalsBuilder) {
    fn compile(pattern: &str, flags: Option<i32>) -> anyhow::Result<Pattern> {
        let _ = flags;
        Pattern::new(pattern)
    }

    fn search(pattern: &str, string: &str, flags: Option<i32>) -> anyhow::Result<NoneOr<Vec<usize>>> {
        let _ = flags;
        Ok(Pattern::new(pattern)?.search(string))
    }

    fn r#match(pattern: &str, string: &str, flags: Option<i32>) -> anyhow::Result<Vec<Strings>> {
        let _ = flags;
        Ok(Pattern::new(pattern)?.matches(string))
    }

    fn findall(pattern: &str, string: &str, flags: Option<i32>) -> anyhow::Result<Strings> {
        let _ = flags;
        Ok(Pattern::new(pattern)?.find_all(string))
    }

    fn split(
        pattern: &str,
        string: &str,
        maxsplit: Option<i32>,
        flags: Option<i32>,
    ) -> anyhow::Result<Strings> {
        let _ = flags;
        Ok(Pattern::new(pattern)?.split(string, maxsplit.unwrap_or(0)))
    }

    fn sub(
        pattern: &str,
        repl: &str,
        string: &str,
        count: Option<i32>,
        flags: Option<i32>,
    ) -> anyhow::Result<String> {
        let _ = (count, flags);
        Ok(Pattern::new(pattern)?.replace(string, repl))
    }
}
