//! What a built-in function is given, and what it hands back.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use funi_yaml::Node;
use rayon::prelude::*;

use crate::builtins::Builtin;
use crate::krm::{Files, Finding, Resource};

/// The version that an image's tag asks for. A part that the tag leaves open is the newest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    pub const LATEST: Self = Self::minor(u32::MAX);

    /// The newest `v0.MINOR`.
    pub const fn minor(minor: u32) -> Self {
        Self { minor, patch: u32::MAX }
    }

    /// `None` for a tag that the catalog never used.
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
    /// The function changes these in place. If it fails, they are of no use.
    pub items: Vec<Resource>,
    pub config: Option<&'a Node>,
    /// The package whose pipeline runs, which owns new resources.
    pub package: &'a Arc<str>,
    /// The folder of the root package, if it is being rendered.
    pub render_root: Option<&'a Path>,
    /// The files of the package.
    pub files: &'a Files,
    /// The files around the script or its configuration, and the folder of that among them.
    pub script_files: (&'a Files, &'a str),
    /// A script in that folder, which takes the place of the configuration's.
    pub script: Option<&'a str>,
    pub environment: &'a [(String, String)],
    /// Whether the function has run for too long.
    pub timed_out: &'a (dyn Fn() -> bool + Sync),
    pub findings: Vec<Finding>,
    /// What a program would write to standard error.
    pub log: String,
}

impl Call<'_> {
    /// Does `work` on each item, on all cores, and gives the results in order.
    pub(crate) fn each<T: Send>(
        &mut self,
        work: impl Fn(&mut Resource) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let work = |item: &mut Resource| work(item).with_context(|| item.describe());
        let results: Vec<_> = self.items.par_iter_mut().with_min_len(64).map(work).collect();
        results.into_iter().collect()
    }

    /// Like [`Self::each`], for work that reports findings. Tells whether there were any.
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
