use std::path::PathBuf;

use rldb_jobs::{BackendChoice, Job, inspect};
use rldb_program::model_command;

model_command! {
    /// Show a model's tensors and their roles, its size, and which backends run it.
    #[argh(subcommand, name = "inspect", help_triggers("-h", "--help"))]
    #[argh(example = "{command_name} policy.onnx")]
    pub struct Inspect {
        /// the model
        #[argh(positional)]
        model: String,

        /// also write the record (.jsonl, .json) or a report (.md, .html, .csv, .txt)
        #[argh(option, short = 'o', arg_name = "file")]
        output: Option<PathBuf>,
    }
}

impl Inspect {
    pub fn run(self, job: &mut Job) -> anyhow::Result<()> {
        job.keep_records_in(self.output.clone())?;
        inspect::run(job, &self.model, &self.model_options(), &self.backends(BackendChoice::All))
    }
}
