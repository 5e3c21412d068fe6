use rldb_jobs::{Job, watch};

use crate::flags::agent_command;
use crate::values;

agent_command! {
    /// Show episodes live: a built-in environment in the terminal, any other in its window.
    #[argh(subcommand, name = "play", help_triggers("-h", "--help"))]
    #[argh(example = "{command_name} policy.onnx --env Pendulum-v1")]
    pub struct Play {
        /// how many episodes (default 3)
        #[argh(option, arg_name = "n", default = "3", from_str_fn(values::episodes))]
        n_episodes: u64,
    }
}

impl Play {
    pub fn run(self, job: &mut Job) -> anyhow::Result<()> {
        job.keep_records_in(self.output.clone())?;
        let (agent, n_episodes, seed) = (self.agent()?, self.n_episodes, self.seed);
        watch::run(job, &watch::Settings { agent, n_episodes, seed, videos: None })
    }
}
