//! Links `rldb` so that it needs only libc's own libraries, and fits its limit of 4 MB.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if has_static_unwinder() {
        // Rust's library always asks for libgcc_s. The linker finds this script first.
        let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
        std::fs::write(folder.join("libgcc_s.so"), "GROUP(-lgcc_eh -lgcc)\n")?;
        println!("cargo::rustc-link-search=native={}", folder.display());
    }
    let is = |name, value| env::var(name).is_ok_and(|own| own.split(',').any(|part| part == value));
    if is("TARGET", "x86_64-unknown-linux-gnu") && !is("CARGO_CFG_TARGET_FEATURE", "crt-static") {
        // The relocations of a position-independent program take over 100 KB, which x86-64 has no
        // room for. Its heap, its stack and every library still get random addresses.
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    Ok(())
}

fn has_static_unwinder() -> bool {
    let variable = |name| env::var(name).unwrap_or_default();
    let linker = match env::var_os("RUSTC_LINKER") {
        _ if !variable("TARGET").contains("-linux-gnu") => return false,
        Some(linker) => linker,
        None if variable("HOST") == variable("TARGET") => "cc".into(),
        None => return false,
    };
    // A compiler that lacks the file prints its bare name.
    Command::new(linker).arg("-print-file-name=libgcc_eh.a").output().is_ok_and(|answer| {
        let path = String::from_utf8_lossy(&answer.stdout);
        Path::new(path.trim()).is_absolute() && Path::new(path.trim()).is_file()
    })
}
