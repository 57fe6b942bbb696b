//! Finds a `funi-watchdog` that can run in an image: a static Linux binary for the image's CPU
//! architecture.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::files::Files;

/// The watchdog's path in the build context, to which the architecture is appended.
const IN_CONTEXT: &str = ".funi/watchdog-";
const VARIABLE: &str = "FUNI_WATCHDOG_DIR";
/// Each CPU architecture, with its ELF machine number.
const MACHINES: [(&str, u16); 6] =
    [("amd64", 62), ("arm64", 183), ("arm", 40), ("ppc64le", 21), ("s390x", 22), ("riscv64", 243)];

/// Supplies the watchdog if the Dockerfile copies it. It comes from `/fwatchdog` in `image` if that
/// is given, and is otherwise funi's own.
pub(crate) fn supply(context: &mut Files, image: Option<&str>, platforms: &[String]) -> anyhow::Result<()> {
    let Some(dockerfile) = context.text("Dockerfile")?.filter(|text| text.contains(IN_CONTEXT)) else {
        return Ok(());
    };
    if let Some(image) = image {
        let image: funi_host::engine::Image = image.parse()?;
        let theirs = format!("--from={} /fwatchdog", image.as_str());
        context.put("Dockerfile", dockerfile.replace(&format!("{IN_CONTEXT}${{TARGETARCH}}"), &theirs));
        return Ok(());
    }
    if let Some(ignored) = context.text(".dockerignore")? {
        context.put(".dockerignore", format!("{ignored}\n!{IN_CONTEXT}*\n"));
    }
    let named = platforms.iter().map(|platform| platform.split('/').nth(1).unwrap_or(platform));
    for architecture in named.chain(platforms.is_empty().then(own_architecture)) {
        context.put_program(&format!("{IN_CONTEXT}{architecture}"), find(architecture)?);
    }
    Ok(())
}

fn own_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        other => other,
    }
}

fn find(architecture: &str) -> anyhow::Result<PathBuf> {
    let beside_us = || Some(std::env::current_exe().ok()?.canonicalize().ok()?.parent()?.to_owned());
    let folder = std::env::var_os(VARIABLE).map(PathBuf::from).or_else(beside_us).unwrap_or_default();
    let name = format!("funi-watchdog-linux-{architecture}");
    let candidates = [folder.join(&name), folder.join("funi-watchdog")];
    candidates.into_iter().find(|path| runs_on(path, architecture)).with_context(|| {
        format!(
            "the image needs a static watchdog for linux/{architecture}: put one in {} as `{name}`, or set the \
             build argument WATCHDOG_IMAGE to an image that has /fwatchdog, such as of-watchdog's",
            folder.display()
        )
    })
}

fn runs_on(path: &Path, architecture: &str) -> bool {
    let mut start = Vec::new();
    let is_read = std::fs::File::open(path).and_then(|file| file.take(4096).read_to_end(&mut start)).is_ok();
    is_read && is_static_for(&start, architecture)
}

/// Whether `start` begins a static ELF binary for the architecture. A dynamically linked one names
/// its loader on its first page.
fn is_static_for(start: &[u8], architecture: &str) -> bool {
    let Some([0x7f, b'E', b'L', b'F', _, order, .., low, high]) = start.first_chunk::<20>() else {
        return false;
    };
    let machine =
        if *order == 1 { u16::from_le_bytes([*low, *high]) } else { u16::from_be_bytes([*low, *high]) };
    MACHINES.contains(&(architecture, machine)) && !start.windows(4).any(|part| part == b"/lib")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_static_linux_program_of_the_right_architecture_is_accepted() {
        let amd64 = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x03\0\x3e\0";
        assert!(is_static_for(amd64, "amd64"));
        assert!(!is_static_for(amd64, "arm64"));
        assert!(!is_static_for(&[&amd64[..], b"/lib64/ld-linux-x86-64.so.2"].concat(), "amd64"));
        assert!(!is_static_for(b"\xcf\xfa\xed\xfe\x0c\0\0\x01 a program of macOS", "arm64"));
    }

    #[test]
    fn an_image_can_stand_in_for_the_watchdog() {
        let mut context = Files::default();
        context.put("Dockerfile", "COPY .funi/watchdog-${TARGETARCH} /bin/w");
        supply(&mut context, Some("localhost/w:1"), &["linux/s390x".into()]).unwrap();
        assert_eq!(
            context.text("Dockerfile").unwrap().unwrap(),
            "COPY --from=localhost/w:1 /fwatchdog /bin/w"
        );
    }
}
