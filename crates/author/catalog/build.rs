//! Generates the list of the built-in registry's files, which are embedded in the binary.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const PUBLISHER: &str = "builtin/publishers/funi";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={PUBLISHER}");
    let mut files = Vec::new();
    list(Path::new(PUBLISHER), &mut files)?;
    files.sort();
    let mut code = String::from("&[");
    for path in files.iter().filter_map(|path| path.to_str()) {
        let name = &path[PUBLISHER.len() + 1..];
        _ = write!(code, r#"({name:?}, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/{path}"))),"#);
    }
    fs::write(PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("builtin.rs"), code + "]")
}

fn list(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for item in fs::read_dir(folder)? {
        let item = item?;
        if item.file_type()?.is_dir() {
            list(&item.path(), files)?;
        } else if !item.file_name().to_string_lossy().starts_with('.') {
            files.push(item.path());
        }
    }
    Ok(())
}
