use std::path::PathBuf;

use rldb_jobs::{BackendChoice, Job, compare};

use crate::flags::verdict_command;
use crate::values;

verdict_command! {
    /// Judge whether a candidate can replace a reference: by reward if there is an environment,
    /// else by their actions.
    #[argh(subcommand, name = "compare", help_triggers("-h", "--help"))]
    #[argh(example = "{command_name} policy.onnx policy_int8.onnx --env Pendulum-v1")]
    #[argh(example = "{command_name} policy.onnx --backend native --backend ort")]
    #[argh(error_code(1, "The verdict is fail or caution."))]
    pub struct Compare {
        /// the model to measure against
        #[argh(positional)]
        reference: String,

        /// the model to judge (default: the reference, on the second --backend)
        #[argh(positional)]
        candidate: Option<String>,

        /// compare the actions on these, as .npz, .npy or CSV (default: both policies' episodes)
        #[argh(option, arg_name = "file")]
        observations: Option<PathBuf>,

        /// how many observations to compare on (default 1000, or the whole file)
        #[argh(option, arg_name = "n", from_str_fn(values::size))]
        num_samples: Option<usize>,

        /// also write the record (.jsonl, .json) or a report (.md, .html, .csv, .txt)
        #[argh(option, short = 'o', arg_name = "file")]
        output: Option<PathBuf>,
    }
}

impl Compare {
    pub fn run(self, job: &mut Job) -> anyhow::Result<()> {
        job.keep_records_in(self.output.clone())?;
        let settings = compare::Settings {
            model_options: self.model_options(),
            backends: self.backends(BackendChoice::Auto),
            env: self.env_unless_declined()?,
            criteria: compare::Criteria { num_samples: self.num_samples, ..self.criteria() },
            reference: self.reference,
            candidate: self.candidate,
            observations: self.observations,
        };
        compare::run(job, &settings)
    }
}
