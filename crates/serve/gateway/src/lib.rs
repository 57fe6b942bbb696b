//! The call path: finds the function, wakes it, picks a replica, forwards and counts.

mod call;
mod counters;
mod headers;
mod invoke;
mod refusal;
mod route;
mod table;
mod target;
mod timeout;

pub use counters::{Counters, Window};
pub use headers::{START_TIME, Stamp};
pub use refusal::Refusal;
pub use route::{Route, Status};
pub use table::Gateway;
pub use target::Target;
pub use timeout::Timeout;

#[cfg(test)]
mod tests;
