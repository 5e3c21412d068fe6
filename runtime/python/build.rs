//! Deflates the Python sources that are built into rldb.

use std::io::{Result, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::ZlibEncoder;

fn main() -> Result<()> {
    bundle("rldb_companion", &["launch.py"])?;
    bundle("rldb_gym", &[])
}

/// A bundle is each file's path and then its text, each ended by a zero byte.
fn bundle(package: &str, others: &[&str]) -> Result<()> {
    let mut paths: Vec<PathBuf> = others.iter().map(PathBuf::from).collect();
    for watched in others.iter().chain([&package]) {
        println!("cargo::rerun-if-changed={watched}");
    }
    for entry in std::fs::read_dir(package)? {
        paths.push(entry?.path());
    }
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "py"));
    paths.sort();

    let mut deflated = ZlibEncoder::new(Vec::new(), Compression::best());
    for path in paths {
        write!(deflated, "{}\0{}\0", path.display(), std::fs::read_to_string(&path)?)?;
    }
    let folder = std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    std::fs::write(Path::new(&folder).join(package), deflated.finish()?)
}
