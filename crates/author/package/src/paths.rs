//! Recognises manifests and secrets by their paths.

use std::path::Path;

pub(crate) const SECRETS_FOLDER: &str = ".secrets";

pub(crate) fn is_in_secrets(root: &Path, path: &Path) -> bool {
    path.strip_prefix(root).is_ok_and(|inner| inner.iter().any(|name| name == SECRETS_FOLDER))
}

pub(crate) fn is_manifest(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}
