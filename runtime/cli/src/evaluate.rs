use std::path::PathBuf;

use anyhow::bail;
use rldb_jobs::Job;
use rldb_jobs::evaluate::{self, Lateness};

use crate::flags::agent_command;
use crate::values;

agent_command! {
    /// Measure a policy's return over many episodes, on time or with its actions late.
    #[argh(subcommand, name = "evaluate", help_triggers("-h", "--help"))]
    #[argh(example = "{command_name} policy.onnx --env Pendulum-v1")]
    #[argh(example = "{command_name} policy.onnx --env Pendulum-v1 --latency-from jetson.jsonl")]
    pub struct Evaluate {
        /// how many episodes (default 1000 in a built-in environment, else 100)
        #[argh(option, arg_name = "n", from_str_fn(values::episodes))]
        n_episodes: Option<u64>,

        /// in place of that, the episodes that fit in this many steps
        #[argh(option, short = 'n', arg_name = "n", from_str_fn(values::runs))]
        n_timesteps: Option<u64>,

        /// make every action arrive this many steps late
        #[argh(option, arg_name = "n", from_str_fn(values::delay))]
        delay_steps: Option<u64>,

        /// delay the actions by the latencies in these benchmark records
        #[argh(option, arg_name = "file")]
        latency_from: Option<PathBuf>,

        /// with --latency-from: the time of one step (default: the environment's own)
        #[argh(option, arg_name = "ms", from_str_fn(values::time))]
        step_ms: Option<f64>,

        /// write the episodes as SB3's monitor.csv, in this folder or to this .csv file
        #[argh(option, arg_name = "path")]
        reward_log: Option<PathBuf>,
    }
}

impl Evaluate {
    pub fn run(self, job: &mut Job) -> anyhow::Result<()> {
        job.keep_records_in(self.output.clone())?;
        let agent = self.agent()?;
        let lateness = match (self.delay_steps, self.latency_from, self.step_ms) {
            (Some(_), Some(_), _) => bail!("give --delay-steps or --latency-from, not both"),
            (_, None, Some(_)) => bail!("--step-ms goes with --latency-from; drop it"),
            (Some(steps), None, None) => Lateness::Steps(steps),
            (None, Some(records), step_ms) => Lateness::Measured { records, step_ms },
            (None, None, None) => Lateness::None,
        };
        let settings = evaluate::Settings {
            agent,
            n_episodes: self.n_episodes,
            n_timesteps: self.n_timesteps,
            seed: self.seed,
            lateness,
            reward_log: self.reward_log,
        };
        evaluate::run(job, &settings)
    }
}
