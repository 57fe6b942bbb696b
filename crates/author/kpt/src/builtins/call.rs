//! The inputs and outputs of one call to a built-in function.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use funi_yaml::Node;
use rayon::prelude::*;

use crate::builtins::Builtin;
use crate::krm::{Files, Finding, Resource};

/// The function version that an image tag requests. A part that the tag omits means the newest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    pub const LATEST: Self = Self::minor(u32::MAX);

    /// Returns the newest version of the series `v0.MINOR`.
    pub const fn minor(minor: u32) -> Self {
        Self { minor, patch: u32::MAX }
    }

    /// Parses an image tag. Returns `None` for a form of tag that kpt's catalog never used.
    pub fn from_tag(tag: &str) -> Option<Self> {
        match tag.trim_start_matches('v').split('.').collect::<Vec<_>>()[..] {
            ["latest" | "unstable" | "0"] => Some(Self::LATEST),
            ["0", minor] => Some(Self::minor(minor.parse().ok()?)),
            ["0", minor, patch] => Some(Self { minor: minor.parse().ok()?, patch: patch.parse().ok()? }),
            _ => None,
        }
    }
}

pub struct Call<'a> {
    pub builtin: &'static Builtin,
    pub version: Version,
    /// The resources, which the function edits in place. If it fails, they must be discarded.
    pub items: Vec<Resource>,
    pub config: Option<&'a Node>,
    /// The package whose pipeline is running. New resources belong to it.
    pub package: &'a Arc<str>,
    /// The folder of the root package, if it is being rendered.
    pub render_root: Option<&'a Path>,
    /// The files of the package.
    pub files: &'a Files,
    /// The files that a script may read, and the folder among them that holds the script or its
    /// configuration.
    pub script_files: (&'a Files, &'a str),
    /// A script file in that folder, to run instead of the one that the configuration names.
    pub script: Option<&'a str>,
    pub environment: &'a [(String, String)],
    /// Whether the function has run for too long.
    pub timed_out: &'a (dyn Fn() -> bool + Sync),
    pub findings: Vec<Finding>,
    /// The text that an external function would write to standard error.
    pub log: String,
}

impl Call<'_> {
    /// Runs `work` on each item in parallel, and returns the results in order.
    pub(crate) fn each<T: Send>(
        &mut self,
        work: impl Fn(&mut Resource) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let work = |item: &mut Resource| work(item).with_context(|| item.describe());
        let results: Vec<_> = self.items.par_iter_mut().with_min_len(64).map(work).collect();
        results.into_iter().collect()
    }

    /// Like [`Self::each`], but records the findings that `work` returns. Returns whether there
    /// were any.
    pub(crate) fn report_each(
        &mut self,
        work: impl Fn(&mut Resource) -> Result<Vec<Finding>> + Sync,
    ) -> Result<bool> {
        let findings = self.each(|item| {
            let findings = work(item)?;
            Ok(findings.into_iter().map(|finding| finding.in_file_of(item)).collect::<Vec<_>>())
        })?;
        let before = self.findings.len();
        self.findings.extend(findings.into_iter().flatten());
        Ok(self.findings.len() > before)
    }

    pub(crate) fn info(&mut self, message: impl Into<String>) {
        self.findings.push(Finding::info(message));
    }
}
