//! What machine this is, how loaded it is, and how a process is scheduled on it.
//!
//! Internal to rldb. Whatever reads `/proc` or `/sys` takes their root, so that tests can fake it.

mod home;
mod machine;
mod monitor;
mod scheduling;
mod usage;

pub use home::private_venv;
pub use machine::Machine;
pub use monitor::Monitor;
pub use scheduling::{Scheduling, Unscheduled};
pub use usage::{Usage, peak_rss_bytes};

#[cfg(test)]
fn fake_root(files: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    root
}
