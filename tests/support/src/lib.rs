//! What the tests share. `scripts/test` builds the programs and plugins that they run.

pub mod models;
mod run;
mod sandbox;
pub mod schema;

use std::path::{Path, PathBuf};

pub use run::Run;
pub use sandbox::Sandbox;

/// The backends that run real models.
pub const BACKENDS: [&str; 3] = ["native", "ort", "tract"];

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// A command that runs `line`, which has no single quote, on a terminal of its own.
pub fn on_terminal(line: &str) -> String {
    format!("python3 '{}' '{line}'", in_repository("tests/fixtures/on_terminal.py").display())
}

/// A program or plugin of the release build, or of the folder that `RLDB_TEST_BUILD` names.
pub fn built(name: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let release = || test.ancestors().nth(3).unwrap().join("release");
    let path = std::env::var_os("RLDB_TEST_BUILD").map_or_else(release, PathBuf::from).join(name);
    assert!(path.exists(), "{} is not built; run scripts/test", path.display());
    path
}

/// Other people's models and their reference outputs, which are not in the repository.
pub fn reference_data() -> PathBuf {
    std::env::var_os("RLDB_TEST_DATA").expect("RLDB_TEST_DATA is not set").into()
}

/// The files under `folder` whose names end in `suffix`, sorted.
pub fn files_under(folder: &Path, suffix: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_under(&path, suffix));
        } else if path.to_string_lossy().ends_with(suffix) {
            files.push(path);
        }
    }
    files.sort();
    files
}
