use std::path::PathBuf;

use rldb_jobs::Job;
use rldb_jobs::watch::{self, Videos};

use crate::flags::agent_command;
use crate::values;

agent_command! {
    /// Save one GIF or video for each episode.
    #[argh(subcommand, name = "record", help_triggers("-h", "--help"))]
    #[argh(example = "{command_name} policy.onnx --env Pendulum-v1 --out videos")]
    pub struct Record {
        /// how many episodes (default 3)
        #[argh(option, arg_name = "n", default = "3", from_str_fn(values::episodes))]
        n_episodes: u64,

        /// the folder for the files (default videos)
        #[argh(option, arg_name = "folder", default = "\"videos\".into()")]
        out: PathBuf,

        /// gif (the default), or mp4 for an environment that Gymnasium draws
        #[argh(option, arg_name = "name", default = "\"gif\".into()", from_str_fn(values::video))]
        format: String,
    }
}

impl Record {
    pub fn run(self, job: &mut Job) -> anyhow::Result<()> {
        job.keep_records_in(self.output.clone())?;
        let (agent, n_episodes, seed) = (self.agent()?, self.n_episodes, self.seed);
        let videos = Some(Videos { folder: self.out, suffix: self.format });
        watch::run(job, &watch::Settings { agent, n_episodes, seed, videos })
    }
}
