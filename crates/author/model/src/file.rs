//! Parses one file. Files are independent of each other, so they can be parsed in parallel.

use std::sync::Arc;

use crate::classify;
use crate::dialect::{envsubst, stack};
use crate::report::Problem;
use crate::source::{Source, Span};
use crate::tree::yaml::{self, Parsed};

/// How a file was selected for reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chosen {
    /// The user named the file, so all its errors are reported.
    ByName,
    /// The file was found in a folder, and may have nothing to do with functions.
    ByWalk,
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The documents of a file, not yet resolved.
pub struct File(pub(crate) Parsed);

impl File {
    /// Parses a file. `variable` looks up the value of each `${NAME}` in a stack file.
    pub fn parse(source: Source, chosen: Chosen, variable: Variables<'_>) -> Self {
        Self::parse_with(source, chosen, Some(variable))
    }

    /// Like [`Self::parse`], but without `variable` a stack file's `${NAME}` is left as it is.
    pub fn parse_with(source: Source, chosen: Chosen, variable: Option<Variables<'_>>) -> Self {
        let source = Arc::new(source);
        if chosen == Chosen::ByWalk && !may_declare_resources(&source.text) {
            return Self(Parsed::default());
        }
        let mut parsed = yaml::parse(&source);
        let is_broken_stack = !parsed.problems.is_empty() && stack::resembles(&source.text);
        if let Some(variable) = variable.filter(|_| source.text.contains('$'))
            && (is_broken_stack || parsed.documents.iter().any(stack::is_stack))
        {
            parsed = envsubst::parse(&source, variable);
        }
        let has_header = source.text.contains("apiVersion") && source.text.contains("kind");
        if chosen == Chosen::ByWalk
            && !has_header
            && !stack::resembles(&source.text)
            && !parsed.unread.is_empty()
        {
            return Self(Parsed::default());
        }
        if chosen == Chosen::ByName
            && parsed.problems.is_empty()
            && !parsed.documents.iter().any(classify::has_header)
        {
            let whole = Span::new(&source, 0..0);
            let problem = Problem::warning(&whole, "this file holds no resources");
            parsed.problems.push(
                problem
                    .help("a resource has `apiVersion` and `kind`; a stack has `provider` and `functions`"),
            );
        }
        Self(parsed)
    }

    pub fn is_stack(&self) -> bool {
        self.0.documents.iter().any(stack::is_stack)
    }
}

/// A quick test that avoids parsing lock files and other data.
pub fn may_declare_resources(text: &str) -> bool {
    ["apiVersion", "kind", "openfunction.io"].iter().any(|word| text.contains(word))
        || (text.contains("functions") && text.contains("provider"))
        || text.contains("openfaas")
}
