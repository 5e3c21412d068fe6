//! Links `librldb.so` with its SONAME, and so that it needs only libc's own libraries.

#[path = "../cli/build.rs"]
mod only_libc;

fn main() -> std::io::Result<()> {
    // The header says which changes raise this number.
    println!("cargo::rustc-link-arg=-Wl,-soname,librldb.so.1");
    only_libc::main()
}
