//! How the two programs are linked on GNU/Linux.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const SHARED_LIBRARIES: [&str; 7] = ["c", "m", "dl", "rt", "util", "pthread", "gcc_s"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let is_native_gnu = variable("TARGET") == variable("HOST") && variable("TARGET").ends_with("-linux-gnu");
    if !is_native_gnu || variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static") {
        return Ok(());
    }
    pack_relocations()?;
    link_watchdog_statically()
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Every start of `funi` then reads 2.5 MiB less. The loader knows the format since glibc 2.36.
fn pack_relocations() -> io::Result<()> {
    let version = Command::new("getconf").arg("GNU_LIBC_VERSION").output()?.stdout;
    let minor =
        String::from_utf8_lossy(&version).trim().split('.').nth(1).and_then(|minor| minor.parse().ok());
    if minor >= Some(36_u32) {
        println!("cargo::rustc-link-arg-bin=funi=-Wl,-z,pack-relative-relocs");
    }
    Ok(())
}

/// So that it runs in any image, even `scratch`.
///
/// Cargo can ask for a static C library only for a whole build with an explicit target. For one binary, the
/// linker is given a folder in which the shared libraries' names lead to the static ones.
fn link_watchdog_statically() -> io::Result<()> {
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
