//! Resource types, parameters and dialects, resolved to one workload. Nothing here does I/O.
//!
//! [`File::parse`] reads text into trees that remember their place. [`resolve`] translates every dialect to
//! one `functionSpec`, fills in parameters, merges it over its template, checks its shape, and lowers it to a
//! [`Workload`]. A value with a fault turns invalid and resolving goes on, so one run finds every fault and
//! reports none twice.

mod cron;
mod dialect;
mod explain;
mod file;
mod form;
mod function;
mod json_schema;
mod library;
mod lower;
mod name;
mod output;
mod published;
mod remote;
mod report;
mod resolve;
mod resource;
mod schema;
mod secret;
mod source;
mod template;
mod terminal;
mod tree;
mod units;
mod workload;

pub use cron::Schedule;
pub use dialect::envsubst::expand_variables;
pub use dialect::rest::{Deployment, InvalidDeployment};
pub use explain::{Explanation, Provenance};
pub use file::{Chosen, File, may_declare_resources};
pub use form::{ParameterForm, TemplateForm};
pub use json_schema::{manifest_schema, stack_schema};
pub use name::{InvalidName, validate_name, validate_secret_name};
pub use output::Output;
pub use published::{CATALOGS_ANNOTATION, Published, Wanted};
pub use remote::{Declaration, Deployable, StarlarkCheck, resolve_remote, template_named_in};
pub use report::{Diagnostic, Location, Severity};
pub use resolve::{Declared, Input, Resolution, resolve};
pub use source::{Host, ScriptFault, Source};
pub use terminal::{printable, steers_terminal};
pub use units::{InvalidDuration, InvalidQuantity, parse_duration};
pub use workload::*;

#[cfg(test)]
mod tests;
