//! Links `funi-watchdog` statically on GNU/Linux, so that it runs in any image, even `scratch`.
//!
//! Cargo can ask for a static C library only for a whole build with an explicit target. For one binary, the
//! linker is given a folder in which the shared libraries' names lead to the static ones.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const SHARED_LIBRARIES: [&str; 7] = ["c", "m", "dl", "rt", "util", "pthread", "gcc_s"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    let is_native_gnu = variable("TARGET") == variable("HOST") && variable("TARGET").ends_with("-linux-gnu");
    if !is_native_gnu || variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static") {
        return Ok(());
    }
    let static_libc = Command::new("cc").arg("-print-file-name=libc.a").output()?.stdout;
    if !Path::new(String::from_utf8_lossy(&static_libc).trim()).is_absolute() {
        println!(
            "cargo::warning=funi-watchdog is linked dynamically: install the static C library (glibc-static)"
        );
        return Ok(());
    }
    let folder = PathBuf::from(variable("OUT_DIR"));
    for library in SHARED_LIBRARIES {
        fs::write(
            folder.join(format!("lib{library}.so")),
            "GROUP(-l:libc.a -l:libm.a -l:libgcc.a -l:libgcc_eh.a)",
        )?;
    }
    println!("cargo::rustc-link-arg-bin=funi-watchdog=-L{}", folder.display());
    println!("cargo::rustc-link-arg-bin=funi-watchdog=-static-pie");
    Ok(())
}
