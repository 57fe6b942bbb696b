//! From source to something that runs.
//!
//! A handler's [`Files`] are wrapped in a built-in [`Language`] template. [`Runnable`] runs the result with this
//! machine's toolchain, and [`Builder`] makes an image of the very same files. It also builds OpenFaaS's templates,
//! Dockerfiles, and repositories with a Dockerfile or buildpacks.

mod builder;
mod buildpacks;
mod cache;
mod context;
mod dockerignore;
mod files;
mod git;
mod history;
mod language;
mod lock;
mod logins;
mod runnable;
mod template;
mod tools;
mod watchdog;

pub use builder::{Builder, Built, Options, Order, TIMEOUT};
pub use context::can_build;
pub use files::{Files, is_litter};
pub use git::without_login;
pub use history::rebuild_signal;
pub use language::{BUILT_IN, BuiltIn, Language};
pub use lock::{LOCK_FILE, Pushed, record_push, recorded_push, source_digest};
pub use logins::Logins;
pub use runnable::Runnable;
pub use template::{TEMPLATE_FOLDER, Template, pull_templates};
pub use tools::{Progress, Tools, until_stopped};

/// Takes `URL REVISION FOLDER [LOGIN]`, and prints the commit.
pub const FETCH_SCRIPT: &str = include_str!("../scripts/fetch.sh");
/// Takes `SOURCE IMAGE [NAME=VALUE]...`, inside a builder.
pub const BUILDPACKS_SCRIPT: &str = include_str!("../scripts/buildpacks.sh");
