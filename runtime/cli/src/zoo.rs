use std::path::PathBuf;

use rldb_jobs::{AgentOptions, BackendChoice, Job, zoo};
use rldb_program::episodes_command;

use crate::values;

episodes_command! {
    /// Evaluate every agent of an RL Zoo folder, and write the zoo's benchmark.md.
    #[argh(subcommand, name = "zoo", help_triggers("-h", "--help"))]
    #[argh(example = "{command_name} --log-dir rl-trained-agents --no-hub")]
    #[argh(example = "parallel {command_name} --no-hub --shard {{}}/4 ::: 1 2 3 4 >zoo.jsonl")]
    pub struct Zoo {
        /// the folder of agents (default rl-trained-agents)
        #[argh(option, arg_name = "folder", default = "\"rl-trained-agents\".into()")]
        log_dir: PathBuf,

        /// the folder for the results and the table (default logs/benchmark)
        #[argh(option, arg_name = "folder", default = "\"logs/benchmark\".into()")]
        benchmark_dir: PathBuf,

        /// only this algorithm; repeatable
        #[argh(option, arg_name = "name")]
        algo: Vec<String>,

        /// only this environment; repeatable
        #[argh(option, arg_name = "id")]
        env: Vec<String>,

        /// steps for each agent (default 150000)
        #[argh(option, short = 'n', arg_name = "n", default = "150_000", from_str_fn(values::runs))]
        n_timesteps: u64,

        /// the first episode's seed (default 0)
        #[argh(option, arg_name = "n", default = "0")]
        seed: u64,

        /// sample every agent's actions, as is done for Atari anyway
        #[argh(switch)]
        stochastic: bool,

        /// one agent only, and no table in the current folder
        #[argh(switch)]
        test_mode: bool,

        /// include the Fetch environments
        #[argh(switch)]
        with_mujoco: bool,

        /// do not list or download the agents on Hugging Face
        #[argh(switch)]
        no_hub: bool,

        /// name each agent as it starts
        #[argh(switch)]
        verbose: bool,

        /// after --verbose, as the zoo takes it: 0 turns it off again
        #[argh(positional, arg_name = "level")]
        verbosity: Option<u8>,

        /// do share K of N, where K runs from 1 to N or from 0 to N-1
        #[argh(option, arg_name = "k/n", default = "(0, 1)", from_str_fn(values::shard))]
        shard: (usize, usize),

        /// also write the records (.jsonl, .json) or a report (.md, .html, .csv, .txt)
        #[argh(option, short = 'o', arg_name = "file")]
        output: Option<PathBuf>,
    }
}

impl Zoo {
    pub fn run(self, job: &mut Job) -> anyhow::Result<()> {
        anyhow::ensure!(self.verbose || self.verbosity.is_none(), "zoo takes flags only");
        job.keep_records_in(self.output.clone())?;
        let agent = AgentOptions {
            model: String::new(),
            model_options: self.model_options(),
            backends: self.backends(BackendChoice::Auto),
            env: self.episode_options(),
            is_stochastic: self.stochastic,
            target_return: None,
        };
        let settings = zoo::Settings {
            agent,
            log_dir: self.log_dir,
            benchmark_dir: self.benchmark_dir,
            algos: self.algo,
            envs: self.env,
            n_timesteps: self.n_timesteps,
            seed: self.seed,
            is_test: self.test_mode,
            with_mujoco: self.with_mujoco,
            uses_hub: !self.no_hub,
            is_verbose: self.verbose && self.verbosity != Some(0),
            shard: self.shard,
        };
        zoo::run(job, &settings)
    }
}
