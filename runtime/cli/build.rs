//! Links `rldb` so that it needs only libc's own libraries. `librldb.so` is linked by this too.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if has_static_unwinder() {
        // Rust's library always asks for libgcc_s. The linker finds this script first.
        let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
        std::fs::write(folder.join("libgcc_s.so"), "GROUP(-lgcc_eh -lgcc)\n")?;
        println!("cargo::rustc-link-search=native={}", folder.display());
    }
    Ok(())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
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
