//! `rldb info`: the platform, and each backend's version or why it is unavailable.

use std::time::Duration;

use anyhow::{Error, Result};
use rldb_engine::{Source, search_path};
use rldb_platform::Scheduling;
use rldb_record::{Backend, BackendStatus, Body, Info, fill};

use crate::Job;
use crate::open_backend::OpenBackend;
use crate::selection::identity;

/// `named` are names or paths to report on. Without any, it is every backend that can be found.
pub fn run(job: &mut Job, named: &[String], timeout: Duration) -> Result<()> {
    let mut sources = Source::discover(&search_path());
    if !named.is_empty() {
        sources = named.iter().map(|text| Source::named(text, &sources)).collect();
    }
    let status = |source: &Source| match OpenBackend::start(source, timeout, &Scheduling::default())
    {
        Err(error) => backend_status(&identity(source), Some(&error)),
        Ok(OpenBackend { id, abilities, .. }) => {
            let mut status = backend_status(&id, None);
            status.file_suffixes = Some(abilities.file_suffixes);
            status.url_schemes = Some(abilities.url_schemes);
            status.precisions = Some(abilities.precisions);
            status.option_keys = Some(abilities.option_keys);
            status
        }
    };
    let backends = sources.iter().map(status).collect();
    let warning = job.machine.confirm_gpus();
    let info = fill!(Info { platform: job.platform(), backends });
    let mut record = job.record(Body::Platform(info.into()));
    record.warnings.extend(warning);
    job.emit(&record)
}

pub(crate) fn backend_status(backend: &Backend, obstacle: Option<&Error>) -> BackendStatus {
    fill!(BackendStatus {
        name: backend.name.clone(),
        available: obstacle.is_none(),
        version: backend.version.clone(),
        reason: obstacle.map(|error| format!("{error:#}")),
        path: backend.path.clone(),
    })
}
