//! What a running script may reach, and how much it may use.

#![expect(unsafe_code, reason = "the derive of `ProvidesStaticType` writes an `unsafe impl`")]

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use anyhow::anyhow;
use nix::sys::resource::{UsageWho, getrusage};
use starlark::PrintHandler;
use starlark::any::{AnyLifetime, ProvidesStaticType};
use starlark::environment::{FrozenModule, Globals, Module};
use starlark::eval::{Evaluator, FileLoader};

use crate::{Failure, modules, parse};

/// How deep calls may nest by default.
pub const CALL_DEPTH: usize = 20_000;
/// The stack that a thread needs for [`CALL_DEPTH`]. Only the part in use takes memory.
pub const STACK_BYTES: usize = 1 << 30;

/// Runs `work` on a thread with [`STACK_BYTES`] of stack, and waits for it. Calls within it share that thread.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, Failure> {
    thread_local!(static IS_LARGE: Cell<bool> = const { Cell::new(false) });
    if IS_LARGE.get() {
        return Ok(work());
    }
    let work = || {
        IS_LARGE.set(true);
        work()
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| Failure::new(format!("cannot start a thread: {error}")))?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// The bytes that this process holds, or on macOS the most that it has held. Linux's own peak will not do, since
/// it starts at that of the parent.
pub fn memory_in_use() -> u64 {
    if cfg!(target_os = "macos") {
        return getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| usage.max_rss().unsigned_abs());
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let resident =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    resident.unwrap_or(0_u64) << 10
}

/// A file that a script loads.
pub struct SourceFile {
    /// The same for every way to name the file. Errors show it.
    pub name: String,
    pub text: String,
}

#[derive(ProvidesStaticType)]
struct State(Box<dyn Any>);

/// What [`Host::set_state`] was given, if it is a `T`.
pub fn state<'a, T: Any>(evaluator: &Evaluator<'_, 'a, '_>) -> Option<&'a T> {
    evaluator.extra?.downcast_ref::<State>()?.0.downcast_ref()
}

type ReadFile<'a> = &'a dyn Fn(&str, &str) -> anyhow::Result<SourceFile>;

/// Makes evaluators, and answers their `load` and `print`. Start from [`Host::new`] and set fields.
pub struct Host<'a> {
    pub globals: &'a Globals,
    /// Gets each printed line, without its line feed.
    pub print: &'a dyn Fn(&str),
    /// Asked about every thousand steps; `true` ends the script with an error.
    pub cancelled: &'a dyn Fn() -> bool,
    /// Bytes. It is checked as often as `cancelled`, so one step can pass it by any amount.
    pub heap_limit: Option<usize>,
    /// Each evaluator sets aside 24 bytes for each level.
    pub call_depth: usize,
    /// Reads what `load` names, unless it is one of kpt's modules. It is also given the name of
    /// the loading file, which is empty for the script itself.
    pub read_file: Option<ReadFile<'a>>,
    state: Option<State>,
    loaded: RefCell<HashMap<String, FrozenModule>>,
    loading: RefCell<Vec<String>>,
}

impl<'a> Host<'a> {
    /// A host that drops what is printed, sets no limit but [`CALL_DEPTH`], and loads no files.
    pub fn new(globals: &'a Globals) -> Self {
        Self {
            globals,
            print: &|_| {},
            cancelled: &|| false,
            heap_limit: None,
            call_depth: CALL_DEPTH,
            state: None,
            read_file: None,
            loaded: RefCell::default(),
            loading: RefCell::default(),
        }
    }

    /// Keeps `state` for the caller's own functions, which get it with [`state`].
    pub fn set_state(&mut self, state: impl Any) {
        self.state = Some(State(Box::new(state)));
    }

    pub fn evaluator<'v, 'b>(&'b self, module: &'b Module<'v>) -> Evaluator<'v, 'b, 'static> {
        let mut evaluator = Evaluator::new(module);
        evaluator.set_loader(self);
        evaluator.set_print_handler(self);
        evaluator.set_check_cancelled(Box::new(self.cancelled));
        evaluator.extra = self.state.as_ref().map(|state| state as &dyn AnyLifetime<'static>);
        // These fail only for zero, or when they are called twice.
        _ = evaluator.set_max_callstack_size(self.call_depth);
        _ = evaluator.set_max_heap_size(self.heap_limit.unwrap_or(0));
        evaluator
    }

    /// Runs a source from top to bottom, and freezes what it defined.
    pub fn define(&self, name: &str, source: &str) -> Result<FrozenModule, Failure> {
        Ok(self.run_file(parse(name, source)?)?)
    }

    fn run_file(&self, ast: starlark::syntax::AstModule) -> starlark::Result<FrozenModule> {
        Module::with_temp_heap(|module| {
            self.evaluator(&module).eval_module(ast, self.globals)?;
            Ok(module.freeze()?)
        })
    }
}

impl PrintHandler for Host<'_> {
    fn println(&self, text: &str) -> starlark::Result<()> {
        (self.print)(text);
        Ok(())
    }
}

impl FileLoader for Host<'_> {
    fn load(&self, path: &str) -> starlark::Result<FrozenModule> {
        if let Some(module) = modules::load(path) {
            return module;
        }
        let Some(read_file) = self.read_file else {
            return Err(anyhow!("there is no module `{path}`; the modules are {}", modules::names()).into());
        };
        let file = read_file(path, self.loading.borrow().last().map_or("", String::as_str))?;
        if let Some(module) = self.loaded.borrow().get(&file.name) {
            return Ok(module.clone());
        }
        if self.loading.borrow().contains(&file.name) {
            let chain = self.loading.borrow().join(" -> ");
            return Err(anyhow!("files load each other: {chain} -> {}", file.name).into());
        }
        let ast = parse(&file.name, &file.text).map_err(starlark::Error::new_other)?;
        self.loading.borrow_mut().push(file.name.clone());
        let module = self.run_file(ast);
        self.loading.borrow_mut().pop();
        Ok(self.loaded.borrow_mut().entry(file.name).or_insert(module?).clone())
    }
}
