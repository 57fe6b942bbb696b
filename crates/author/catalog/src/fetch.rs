//! Gets a catalog's bytes and its signature. Nothing here decides whether to believe them.

mod git;
pub(crate) mod oci;
pub(crate) mod web;

use std::io::Read;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use funi_outbound::reqwest::Url;

use crate::reference::{Location, Reference};

/// Of a catalog, and of an executable.
pub(crate) const MOST_BYTES: usize = funi_yaml::MAX_BYTES;
pub(crate) const SIGNATURE_SUFFIX: &str = ".sig";

pub(crate) struct Fetched {
    pub bytes: Vec<u8>,
    pub signature: Option<Vec<u8>>,
}

pub(crate) fn fetch(reference: &Reference, with_signature: bool) -> Result<Fetched> {
    let fetched = match &reference.location {
        Location::File(path) => read(path).map(|bytes| Fetched {
            bytes,
            signature: with_signature.then(|| read(&signature_path(path)).ok()).flatten(),
        }),
        Location::Web(url) => block_on(web::catalog(url, with_signature)),
        Location::Git { repository, path, revision } => git::catalog(repository, path, revision.as_deref()),
        Location::Oci(name) => block_on(oci::catalog(name, reference.pin.filter(|_| !with_signature))),
    };
    fetched.with_context(|| format!("cannot get the catalog {}", reference.location))
}

pub(crate) fn signature_path(catalog: &Path) -> PathBuf {
    let mut path = catalog.as_os_str().to_owned();
    path.push(SIGNATURE_SUFFIX);
    path.into()
}

/// Refuses a pipe or device, which might never end.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let metadata = path.metadata()?;
    ensure!(metadata.is_file(), "it is not a file");
    check_size(usize::try_from(metadata.len())?)?;
    Ok(std::fs::read(path)?)
}

pub(crate) fn read_bounded(reader: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    check_size(bytes.len())?;
    Ok(bytes)
}

fn check_size(size: usize) -> Result<()> {
    ensure!(size <= MOST_BYTES, "it is larger than {} MiB", MOST_BYTES >> 20);
    Ok(())
}

/// On a thread of its own, since the caller's may belong to a runtime.
pub(crate) fn block_on<T: Send>(work: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work);
    std::thread::scope(|scope| {
        scope.spawn(run).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|it| it.is_loopback())
}

pub(crate) fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
}
