//! The build script of each plugin. Without a SONAME, a program that links a plugin by its path
//! would look for it at that very path when it starts.

fn main() {
    let name = env!("CARGO_PKG_NAME").replace('-', "_");
    println!("cargo::rerun-if-changed=../soname.rs");
    // The form of this for a cdylib alone would reach every library that builds this crate in.
    println!("cargo::rustc-link-arg=-Wl,-soname,lib{name}.so");
}
