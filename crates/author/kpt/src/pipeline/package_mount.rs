//! Mounts a copy of the package into a container whose catalog entry declares that it reads files.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use funi_host::engine::Mount;
use tempfile::TempDir;

const TARGET: &str = "/package";
const MAX_BYTES: u64 = 256 << 20;

/// Mounts a copy of the package, because the real folder holds `.git` and `.secrets`. The mount is
/// valid until the returned folder is dropped.
pub(crate) fn mount(package: &Path) -> Result<(Mount, TempDir)> {
    let private = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
    let copied = private.path().join("package");
    copy(package, &copied, &mut 0)
        .with_context(|| format!("cannot show {} to the function", package.display()))?;
    Ok((format!("type=bind,src={},dst={TARGET}", copied.display()).parse()?, private))
}

/// Copies a folder recursively, skipping hidden files and symbolic links.
fn copy(from: &Path, to: &Path, size: &mut u64) -> Result<()> {
    fs::create_dir(to)?;
    fs::set_permissions(to, Permissions::from_mode(0o755))?;
    for item in fs::read_dir(from)? {
        let item = item?;
        let (metadata, target) = (item.metadata()?, to.join(item.file_name()));
        if item.file_name().to_string_lossy().starts_with('.') || to.starts_with(item.path()) {
            continue;
        }
        if metadata.is_dir() {
            copy(&item.path(), &target, size)?;
        } else if metadata.is_file() {
            *size += metadata.len();
            ensure!(*size <= MAX_BYTES, "it is larger than {} MiB", MAX_BYTES >> 20);
            fs::copy(item.path(), &target)?;
            fs::set_permissions(&target, Permissions::from_mode(0o644))?;
        }
    }
    Ok(())
}
