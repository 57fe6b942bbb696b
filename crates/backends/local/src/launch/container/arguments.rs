//! Translates a workload to the arguments of `docker run`.

use std::io;

use funi_model::{SECRETS_FOLDER, Workload};

use crate::containers::ContainerEngine;
use crate::launch::scratch::Scratch;

/// Docker refuses a memory limit below this.
const LEAST_MEMORY: f64 = 6.0 * 1024.0 * 1024.0;

/// The arguments before the image. Each value is joined to its option with `=`, so no value can pass for an option.
pub(super) fn run(
    name: &str,
    workload: &Workload,
    engine: &ContainerEngine,
    scratch: &Scratch,
    environment: &super::Variables,
) -> io::Result<Vec<String>> {
    let mut arguments: Vec<String> =
        ["run", "--rm", "--pull=never", "--stop-timeout=0", "--security-opt=no-new-privileges"]
            .map(String::from)
            .into();
    arguments.push(format!("--name={name}"));
    arguments.push(format!("--label=dev.funi.function={}.{}", workload.id.name, workload.id.namespace));

    arguments.push(format!("--volume={}:{SECRETS_FOLDER}:ro,z", scratch.secrets().display()));
    if engine.name == "podman" {
        // Podman would otherwise pass on this machine's proxy variables, which may hold passwords.
        arguments.push("--http-proxy=false".into());
    }
    if workload.read_only_root {
        arguments.extend(["--read-only".into(), "--tmpfs=/tmp:rw,exec,mode=1777".into()]);
    }
    arguments.extend(resources(workload));

    // Other users can read a command line, so only what the file's format cannot hold goes there.
    let fits_a_line = |variable: &String| {
        variable.len() < 60_000 && !variable.contains(['\n', '\r']) && !variable.starts_with(['#', ' ', '\t'])
    };
    let (lines, others): (Vec<_>, Vec<_>) =
        environment.iter().map(|(name, value)| format!("{name}={value}")).partition(fits_a_line);
    fs_err::write(scratch.file("environment"), lines.join("\n"))?;
    arguments.push(format!("--env-file={}", scratch.file("environment").display()));
    arguments.extend(others.iter().map(|variable| format!("--env={variable}")));
    Ok(arguments)
}

fn resources(Workload { limits, requests, .. }: &Workload) -> impl Iterator<Item = String> {
    let given = |quantity: &Option<funi_model::Quantity>| {
        quantity.as_ref().map(|quantity| quantity.value).filter(|&value| value > 0.0)
    };
    let cores = std::thread::available_parallelism()
        .ok()
        .and_then(|cores| u32::try_from(cores.get()).ok())
        .unwrap_or(1);
    let memory = given(&limits.memory).map(|bytes| bytes.max(LEAST_MEMORY));
    let reserved =
        given(&requests.memory).map(|bytes| bytes.max(LEAST_MEMORY).min(memory.unwrap_or(f64::MAX)));
    [
        memory.map(|bytes| format!("--memory={bytes:.0}")),
        reserved.map(|bytes| format!("--memory-reservation={bytes:.0}")),
        given(&limits.cpu).map(|cpus| format!("--cpus={:.3}", cpus.clamp(0.01, cores.into()))),
        given(&requests.cpu).map(|cpus| format!("--cpu-shares={:.0}", (cpus * 1024.0).clamp(2.0, 262_144.0))),
    ]
    .into_iter()
    .flatten()
}
