//! Controls what a running script can access, and its resource limits.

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

/// The default limit on nested calls.
pub const CALL_DEPTH: usize = 20_000;
/// The stack size that a thread needs for [`CALL_DEPTH`]. Only the part in use takes memory.
pub const STACK_BYTES: usize = 1 << 30;

/// Runs `work` on a thread with [`STACK_BYTES`] of stack, and waits for it. Nested calls reuse that
/// thread.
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

/// Returns this process's resident memory in bytes, or its peak on macOS. Linux's peak is not used,
/// because a process inherits it from its parent.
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
    /// The file's canonical name, which is used for caching and in errors.
    pub name: String,
    pub text: String,
}

#[derive(ProvidesStaticType)]
struct State(Box<dyn Any>);

/// Returns the value passed to [`Host::set_state`], if it is a `T`.
pub fn state<'a, T: Any>(evaluator: &Evaluator<'_, 'a, '_>) -> Option<&'a T> {
    evaluator.extra?.downcast_ref::<State>()?.0.downcast_ref()
}

type ReadFile<'a> = &'a dyn Fn(&str, &str) -> anyhow::Result<SourceFile>;

/// Creates evaluators, and handles their `load` and `print` calls. Start from [`Host::new`], then
/// set the fields.
pub struct Host<'a> {
    pub globals: &'a Globals,
    /// Receives each printed line, without its line feed.
    pub print: &'a dyn Fn(&str),
    /// Called about every thousand steps. If it returns `true`, the script ends with an error.
    pub cancelled: &'a dyn Fn() -> bool,
    /// The heap limit in bytes. It is checked only as often as `cancelled`, so a single step can
    /// exceed it by any amount.
    pub heap_limit: Option<usize>,
    /// The limit on nested calls. Each evaluator reserves 24 bytes per level.
    pub call_depth: usize,
    /// Reads a file for `load`, unless the path names one of kpt's modules. Its second argument is
    /// the name of the loading file, which is empty for the main script.
    pub read_file: Option<ReadFile<'a>>,
    state: Option<State>,
    loaded: RefCell<HashMap<String, FrozenModule>>,
    loading: RefCell<Vec<String>>,
}

impl<'a> Host<'a> {
    /// Creates a host that discards printed lines, loads no files, and has no limit except
    /// [`CALL_DEPTH`].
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

    /// Stores a value that the caller's native functions can get with [`state`].
    pub fn set_state(&mut self, state: impl Any) {
        self.state = Some(State(Box::new(state)));
    }

    pub fn evaluator<'v, 'b>(&'b self, module: &'b Module<'v>) -> Evaluator<'v, 'b, 'static> {
        let mut evaluator = Evaluator::new(module);
        evaluator.set_loader(self);
        evaluator.set_print_handler(self);
        evaluator.set_check_cancelled(Box::new(self.cancelled));
        evaluator.extra = self.state.as_ref().map(|state| state as &dyn AnyLifetime<'static>);
        // These setters fail only for zero, which leaves the default, or when they are called
        // twice.
        _ = evaluator.set_max_callstack_size(self.call_depth);
        _ = evaluator.set_max_heap_size(self.heap_limit.unwrap_or(0));
        evaluator
    }

    /// Runs a source, and returns its definitions as a frozen module.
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
