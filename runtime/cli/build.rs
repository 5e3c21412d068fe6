//! Links `rldb` so that it needs only libc's own libraries, and fits its limit of 4 MB.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Saves about 50 KB. LLD has it, and GNU ld does not.
const FOLD_IDENTICAL_CODE: &str = "-Wl,--icf=all";

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if has_static_unwinder() {
        // Rust's library always asks for libgcc_s. The linker finds this script first.
        let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
        std::fs::write(folder.join("libgcc_s.so"), "GROUP(-lgcc_eh -lgcc)\n")?;
        println!("cargo::rustc-link-search=native={}", folder.display());
    }
    if links_with(FOLD_IDENTICAL_CODE) {
        println!("cargo::rustc-link-arg-bins={FOLD_IDENTICAL_CODE}");
    }
    let is = |name, value| env::var(name).is_ok_and(|own| own.split(',').any(|part| part == value));
    if is("TARGET", "x86_64-unknown-linux-gnu") && !is("CARGO_CFG_TARGET_FEATURE", "crt-static") {
        // The relocations of a position-independent program take over 100 KB, which x86-64 has no
        // room for. Its heap, its stack and every library still get random addresses.
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    Ok(())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Links an empty program as rldb will be linked, to see whether the linker takes `argument`.
fn links_with(argument: &str) -> bool {
    let source = Path::new(&variable("OUT_DIR")).join("empty.rs");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(&source).args(["--out-dir", &variable("OUT_DIR"), "--target", &variable("TARGET")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={argument}"));
    std::fs::write(&source, "fn main() {}").is_ok()
        && rustc.output().is_ok_and(|answer| answer.status.success())
}

fn has_static_unwinder() -> bool {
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
