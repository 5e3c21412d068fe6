//! `rldb-net agent`: the agent library in an environment.

mod first_model;
mod player;
mod pool;
mod progress;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rldb_agent::{Exploration, Model, Options};
use rldb_jobs::{AgentOptions, BackendChoice, Job};
use rldb_wire::{Address, Token};

use self::first_model::FirstModel;
use self::pool::AgentPool;
use crate::flags::{configure_agent, in_process};
use crate::{listen, values};

rldb_program::env_command! {
    /// Act in an environment, upload each episode to a trainer, and take its new models as they
    /// come. --n-envs runs that many agents, each on a thread of its own (default 1).
    #[argh(subcommand, name = "agent", help_triggers("-h", "--help"))]
    #[argh(example = "{command_name} --trainer zmq://:5555 --env CartPole-v1 --stochastic")]
    #[argh(error_code(1, "Some trajectories were dropped, or never acknowledged."))]
    pub struct Agent {
        /// the model to start on (default: wait for the trainer's)
        #[argh(positional)]
        model: Option<String>,

        /// grpc://HOST:PORT or zmq://HOST:PORT (default grpc://127.0.0.1:8001)
        #[argh(option, arg_name = "address")]
        trainer: Option<Address>,

        /// a file that holds the trainer's token (default: RLDB_TOKEN)
        #[argh(option, arg_name = "file")]
        token_file: Option<PathBuf>,

        /// how many episodes, for all the agents together (default: until stopped)
        #[argh(option, arg_name = "n", from_str_fn(values::episodes))]
        n_episodes: Option<u64>,

        /// stop after this many seconds
        #[argh(option, arg_name = "s", from_str_fn(values::time))]
        duration: Option<f64>,

        /// steps a second for each agent (default: as fast as the trainer stores them)
        #[argh(option, arg_name = "hz", from_str_fn(values::rate))]
        rate: Option<f64>,

        /// explore by sampling the actions, as the library does in training
        #[argh(switch)]
        stochastic: bool,

        /// explore by taking a random discrete action with this chance
        #[argh(option, arg_name = "x", from_str_fn(values::finite))]
        epsilon: Option<f64>,

        /// explore by adding normal noise of this deviation to continuous actions
        #[argh(option, arg_name = "x", from_str_fn(values::finite))]
        action_noise: Option<f64>,

        /// the first episode's seed, and the first agent's for exploring; each later one adds 1
        /// (default 0)
        #[argh(option, arg_name = "n", default = "0")]
        seed: u64,

        /// the megabytes of trajectories that an agent keeps while the trainer is away (default 64)
        #[argh(option, arg_name = "n", default = "64", from_str_fn(values::size))]
        queue_mb: usize,

        /// seconds to wait for the first model, for each call, and for the last uploads
        /// (default 30)
        #[argh(
            option,
            arg_name = "s",
            default = "Duration::from_secs(30)",
            from_str_fn(values::timeout)
        )]
        wait: Duration,

        /// also write the records (.jsonl, .json) or a report (.md, .html, .csv, .txt)
        #[argh(option, short = 'o', arg_name = "file")]
        output: Option<PathBuf>,
    }
}

impl Agent {
    pub fn run(self, job: &mut Job) -> Result<()> {
        job.keep_records_in(self.output.clone())?;
        ensure!(self.num_threads.is_none(), "each agent has a thread; drop --num-threads");
        let exploration = match (self.stochastic, self.epsilon, self.action_noise) {
            (false, None, None) => Exploration::Off,
            (true, None, None) => Exploration::Sample,
            (false, Some(chance), None) => Exploration::Epsilon(chance),
            (false, None, Some(deviation)) => Exploration::Noise(deviation),
            _ => bail!("give only one of --stochastic, --epsilon and --action-noise"),
        };
        let asked = AgentOptions {
            model: self.model.clone().unwrap_or_default(),
            model_options: self.model_options(),
            backends: self.backends(BackendChoice::Auto),
            env: self.env_options()?,
            is_stochastic: self.stochastic,
            target_return: None,
        };
        let address = self.trainer.clone().unwrap_or_else(listen::usual_address);
        let mut options = self.options(&address)?;
        configure_agent(&mut options, &in_process(&asked.backends)?, &asked.model_options);

        // The model says which environment it wants, so the trainer's has to be read first.
        let fetch = || {
            rldb_console::progress::step(&format!("waiting for a model from {address}"));
            Model::fetch(&options, self.wait)
        };
        let fetched = self.model.is_none().then(fetch).transpose()?;
        let version = fetched.as_ref().map_or(0, |model| model.version);
        let first = FirstModel::open(job, asked, fetched)?;
        listen::allow_many_sockets();
        options.exploration = exploration;
        let pool = AgentPool {
            options,
            transport: address.protocol.scheme(),
            version,
            agents: self.n_envs.unwrap_or(1),
            episodes: self.n_episodes.unwrap_or(u64::MAX),
            duration: self.duration.map(Duration::from_secs_f64),
            period: self.rate.map(|hz| Duration::from_secs_f64(1.0 / hz)),
        };
        pool.play(job, first)
    }

    fn options(&self, address: &Address) -> Result<Options> {
        let mut options = Options::new(address.to_string());
        let token = Token::find(self.token_file.as_deref())?;
        options.token = token.map(|token| token.secret().to_owned());
        options.timeout = self.wait;
        options.seed = self.seed;
        let print = options.on_event;
        options.on_event = Arc::new(move |event| {
            // An event would otherwise be printed after the progress, on its line.
            rldb_console::progress::clear();
            print(event);
        });
        options.queue_bytes = self.queue_mb << 20;

        Ok(options)
    }
}
