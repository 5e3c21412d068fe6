use std::path::PathBuf;

use rldb_jobs::{BackendChoice, EnvOptions, Job, compare};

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

        /// make both models' actions this late, or judge one model against itself on time; a list
        /// such as 0,20,40 gives a verdict for each
        #[argh(option, arg_name = "ms", from_str_fn(values::delays_ms))]
        delay_ms: Option<values::Times>,

        /// with --delay-ms: the time of one step (default: the environment's own)
        #[argh(option, arg_name = "ms", from_str_fn(values::time))]
        step_ms: Option<f64>,

        /// also write the record (.jsonl, .json) or a report (.md, .html, .csv, .txt)
        #[argh(option, short = 'o', arg_name = "file")]
        output: Option<PathBuf>,
    }
}

impl Compare {
    pub fn run(self, job: &mut Job) -> anyhow::Result<()> {
        job.keep_records_in(self.output.clone())?;
        anyhow::ensure!(
            self.step_ms.is_none() || self.delay_ms.is_some(),
            "--step-ms goes with --delay-ms; drop it"
        );
        let settings = compare::Settings {
            model_options: self.chunked_model_options(),
            backends: self.backends(BackendChoice::Auto),
            env: self.env_unless_declined()?.map(|env| EnvOptions { step_ms: self.step_ms, ..env }),
            criteria: compare::Criteria { num_samples: self.num_samples, ..self.criteria() },
            reference: self.reference,
            candidate: self.candidate,
            observations: self.observations,
            delays_ms: self.delay_ms.unwrap_or_default(),
        };
        compare::run(job, &settings)
    }
}
