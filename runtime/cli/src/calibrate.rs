use std::path::PathBuf;

use rldb_jobs::calibrate::{self, Strategy};
use rldb_jobs::{BackendChoice, Job};

use crate::flags::chunks_command;
use crate::values::{self, either};

chunks_command! {
    env_command,
    /// Collect the observations that a policy will meet, for quantize, compare and benchmark.
    #[argh(subcommand, name = "calibrate", help_triggers("-h", "--help"))]
    #[argh(example = "{command_name} Pendulum-v1 --model policy.onnx --strategy mixed -o states.npz")]
    pub struct Calibrate {
        /// the environment (default: the model's)
        #[argh(positional, arg_name = "env")]
        environment: Option<String>,

        /// the .npz file to write (default calibration.npz)
        #[argh(option, short = 'o', arg_name = "file")]
        output: Option<PathBuf>,

        /// how many observations (default 500)
        #[argh(option, short = 'n', arg_name = "n", default = "500", from_str_fn(values::size))]
        num_samples: usize,

        /// random, policy, or mixed for 30% random actions (default: policy if there is a model)
        #[argh(option, short = 's', arg_name = "name", from_str_fn(values::strategy))]
        strategy: Option<Strategy>,

        /// the policy
        #[argh(option, arg_name = "file")]
        model: Option<String>,

        /// the same as --model
        #[argh(option, arg_name = "file")]
        sb3_model: Option<String>,

        /// the policy's algorithm, which is detected; another is an error
        #[argh(option, short = 'a', arg_name = "name")]
        algo: Option<String>,

        /// take the observations from this local Minari dataset
        #[argh(option, arg_name = "id")]
        minari: Option<String>,

        /// the first episode's seed (default 42)
        #[argh(option, arg_name = "n", default = "42")]
        seed: u64,
    }
}

impl Calibrate {
    pub fn run(self, job: &mut Job) -> anyhow::Result<()> {
        let (mut env, mut model_options) = (self.env_options()?, self.chunked_model_options());
        env.id = either("the environment", &self.environment, &env.id)?;
        model_options.import.algo = self.algo.clone();
        let settings = calibrate::Settings {
            env,
            model: either("--model", &self.model, &self.sb3_model)?,
            model_options,
            backends: self.backends(BackendChoice::Auto),
            minari: self.minari,
            strategy: self.strategy,
            num_samples: self.num_samples,
            seed: self.seed,
            output: self.output,
        };
        calibrate::run(job, &settings)
    }
}
