use std::path::PathBuf;

use argh::FromArgs;
use rldb_jobs::{Job, info};

use crate::values;

/// Show the platform, and each backend's version or why it is unavailable.
#[derive(FromArgs)]
#[argh(subcommand, name = "info", help_triggers("-h", "--help"), example = "{command_name}")]
pub struct Info {
    /// report on this name or path alone; repeatable
    #[argh(option, arg_name = "name")]
    backend: Vec<String>,

    /// also write the record (.jsonl, .json) or a report (.md, .html, .csv, .txt)
    #[argh(option, short = 'o', arg_name = "file")]
    output: Option<PathBuf>,
}

impl Info {
    pub fn run(mut self, job: &mut Job) -> anyhow::Result<()> {
        job.keep_records_in(self.output)?;
        self.backend.retain(|name| name != "all" && name != "auto");
        info::run(job, &self.backend, values::DEFAULT_TIMEOUT)
    }
}
