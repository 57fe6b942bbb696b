//! Installs a function's executable, after checking its SHA-256 against the catalog.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use funi_host::files::write_whole;

use crate::entry::{Platform, is_plain_path};
use crate::fetch::{block_on, web};
use crate::files::{read, read_bounded};
use crate::urls::is_url;
use crate::{Cache, Digest, Entry, Version};

const GZIP: [u8; 2] = [0x1f, 0x8b];

/// Returns this machine's operating system and CPU architecture, as Go names them.
fn host_platform() -> (&'static str, &'static str) {
    let arch = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    (if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS }, arch)
}

impl Version {
    pub fn platform(&self) -> Option<&Platform> {
        self.runtime.exec.as_ref()?.platforms.iter().find(|it| (&*it.os, &*it.arch) == host_platform())
    }
}

impl Platform {
    pub(crate) fn verify(&self, bytes: &[u8]) -> Result<()> {
        let (expected, found) = (self.sha256.parse::<Digest>()?, Digest::of(bytes));
        ensure!(found == expected, "{} has the digest {found}, and the entry says {expected}", self.uri);
        Ok(())
    }

    /// Extracts the executable from a download, which is either the executable itself or a
    /// `.tar.gz` that holds it.
    pub(crate) fn extract(&self, download: Vec<u8>) -> Result<Vec<u8>> {
        if !download.starts_with(&GZIP) {
            return Ok(download);
        }
        let archive = read_bounded(GzDecoder::new(&download[..]))?;
        for member in tar::Archive::new(&archive[..]).entries()? {
            let member = member?;
            if member.header().entry_type().is_file() && member.path()?.ends_with(&self.bin) {
                return read_bounded(member);
            }
        }
        bail!("the archive {} holds no file `{}`", self.uri, self.bin)
    }
}

impl Cache {
    /// Installs the executable for this machine and returns its path. `local` is a file to use
    /// instead of a download.
    pub fn program(&self, entry: &Entry, version: &Version, local: Option<&Path>) -> Result<PathBuf> {
        let (os, arch) = host_platform();
        let platform = version
            .platform()
            .with_context(|| format!("{} has no executable for {os}/{arch}", entry.id()))?;
        self.install(entry, platform, local)
            .with_context(|| format!("the executable of {} is refused", entry.id()))
    }

    fn install(&self, entry: &Entry, platform: &Platform, local: Option<&Path>) -> Result<PathBuf> {
        ensure!(is_plain_path(&platform.bin), "`bin` must be a file's name");
        let digest = platform.sha256.parse().context("the entry lacks its `sha256`")?;
        let (kept, program) =
            (self.path("downloads", digest)?, self.path("programs", digest)?.join(&platform.bin));
        let download = if let Some(bytes) = read(&kept).ok().filter(|bytes| Digest::of(bytes) == digest) {
            bytes
        } else {
            let bytes = match (local, entry.file(&platform.uri)) {
                (Some(path), _) => read(path)?,
                (_, Some(file)) => file.bytes().into(),
                _ if is_url(&platform.uri) => block_on(web::download(&platform.uri.parse()?))
                    .with_context(|| format!("cannot download {}", platform.uri))?,
                _ => bail!("the entry has no file `{}`", platform.uri),
            };
            platform.verify(&bytes)?;
            write_whole(&kept, &bytes, 0o644)?;
            bytes
        };
        let expected = platform.extract(download)?;
        match read(&program) {
            Ok(found) if found == expected => {}
            Ok(_) => bail!("{} was swapped: its SHA-256 is not the entry's; remove it", program.display()),
            Err(_) => write_whole(&program, &expected, 0o755)?,
        }
        Ok(program)
    }
}
