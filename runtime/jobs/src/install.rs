//! `rldb install`: sets up an optional part in the private virtual environment.

use std::path::Path;

use anyhow::Result;
use rldb_record::{Body, Installation, fill};

use crate::Job;

pub fn run(job: &mut Job, name: &str, python: &Path) -> Result<()> {
    let installed = rldb_python::install(name, python)?;
    let path = installed.venv.display().to_string();
    let installation =
        fill!(Installation { name: name.to_owned(), path, packages: installed.versions });
    job.emit(&job.record(Body::Installation(installation.into())))
}
