//! Reads `functionSpec.build`.

use super::{duration_at, secret_name};
use crate::report::{Fault, Faults};
use crate::tree::Value;
use crate::workload::{Build, BuildSource};

pub(super) fn lower(spec: &Value, faults: &mut Faults) -> Option<Build> {
    let build = spec.get("build")?;
    if build.lacks("builder") && build.lacks("dockerfile") {
        faults.add(Fault::error(build, "a build needs `builder` or `dockerfile`"));
    }
    let repository = build.get("srcRepo").filter(|repository| repository.is_map())?;
    let url = repository.string_at("url").filter(|url| !url.is_empty()).map(BuildSource::Git);
    let source = url.or_else(|| repository.string_at("bundleContainer.image").map(BuildSource::Bundle));
    if source.is_none() && repository.find(&Value::is_invalid).is_none() {
        faults.add(Fault::error(repository, "a source needs `url` or `bundleContainer`"));
    }
    Some(Build {
        builder: build.string_at("builder"),
        builder_credentials: secret_name(build, "builderCredentials"),
        dockerfile: build.string_at("dockerfile"),
        source: source?,
        revision: repository.string_at("revision"),
        sub_path: repository.string_at("sourceSubPath"),
        source_credentials: secret_name(repository, "credentials"),
        environment: build.string_map_at("env"),
        timeout: duration_at(build, "timeout"),
        successes_kept: build.count_at("successfulBuildsHistoryLimit").unwrap_or(0),
        failures_kept: build.count_at("failedBuildsHistoryLimit").unwrap_or(1),
        max_age: duration_at(build, "builderMaxAge").filter(|age| !age.is_zero()),
    })
}
