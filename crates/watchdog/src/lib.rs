//! Serves a program over HTTP, for the local backend and for the watchdog inside an image.

mod cgi;
mod fork;
pub mod janitor;
mod output;
mod process;
mod ready;
pub mod standalone;

pub use fork::{Fork, ForkMode};
pub use output::{Lines, LogSink, Stream};
pub use process::{Child, Program, ProgramError, describe_exit};
pub use ready::{until, until_listening};
