//! The hashes that are stored in a cluster, in statuses and in the names of Jobs.
//!
//! A later release reads them to tell what has been applied, built and run. If a formula changes, an upgrade builds
//! every image again and repeats every run.

use funi_model::{Id, Scaling, Workload};
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub(crate) fn hash(value: &Value) -> String {
    hex::encode(&Sha256::digest(value.to_string())[..16])
}

/// A hash of a function's Deployment and Service as the operator sends them, and of the bounds of its replicas.
pub(crate) fn desired(objects: &[Value; 2], scaling: &Scaling) -> String {
    hash(&json!([objects, scaling.min, scaling.max, scaling.sleep_after.is_some()]))
}

/// A function's `status.applied`. It covers what was sent, and the fingerprints of what the API server made of that.
pub(crate) fn applied(desired: &str, fingerprints: &[Option<String>; 2]) -> String {
    hash(&json!([desired, fingerprints]))
}

/// A hash of the settings whose change calls for a new build, or `None` if the workload's image is not built.
pub(crate) fn build_inputs(workload: &Workload) -> Option<String> {
    let build = workload.build.as_ref()?;
    let source = json!([build.url, build.revision, build.sub_path, build.rebuild]);
    let secrets: Vec<_> = workload.build_secret_names().collect();
    Some(hash(&json!([workload.image, source, build.builder, build.dockerfile, build.environment, secrets])))
}

/// A run's `status.applied`, once the Job for this spec has been created.
pub(crate) fn run_spec(uid: &str, spec: &str) -> String {
    hash(&json!([uid, spec]))
}

pub(crate) fn build_job_name(owner: &Id, uid: &str, inputs: &str) -> String {
    job_name(owner, "build-", &json!([uid, inputs]))
}

pub(crate) fn run_job_name(run: &Id, spec_hash: &str, tick: Option<Timestamp>) -> String {
    job_name(run, "", &json!([spec_hash, tick]))
}

/// The name follows from `key`, so two leaders cannot start the same Job twice.
fn job_name(owner: &Id, infix: &str, key: &Value) -> String {
    let stem = owner.name.get(..40).unwrap_or(&owner.name).trim_end_matches('-');
    format!("{stem}-{infix}{}", &hash(key)[..10])
}

#[cfg(test)]
mod tests;
