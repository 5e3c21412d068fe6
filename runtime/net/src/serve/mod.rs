//! `rldb-net serve`: a policy behind the Open Inference Protocol, ZeroMQ and openpi's WebSocket.

mod describe;
mod fit;
mod maps;
mod oip;
mod policy;
mod pool;
mod sequences;
mod websocket;
mod zmq;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rldb_jobs::{Choice, Job, ModelFile};
use rldb_local::Settings;
use rldb_wire::{Address, Protocol, limits};

use self::policy::Served;
use crate::guard::Guard;
use crate::listen::{self, Seats};
use crate::{stop, values};

rldb_commands::model_command! {
    /// Serve a policy over gRPC (the Open Inference Protocol), ZeroMQ and openpi's WebSocket.
    #[argh(subcommand, name = "serve", help_triggers("-h", "--help"))]
    #[argh(example = "{command_name} policy.onnx --listen grpc://:8001 --listen ws://:8000")]
    pub struct Serve {
        /// the model
        #[argh(positional)]
        model: String,

        /// grpc://HOST:PORT, zmq:// or ws://; no host is loopback, and port 0 any free one;
        /// repeatable (default grpc://127.0.0.1:8001)
        #[argh(option, arg_name = "address")]
        listen: Vec<Address>,

        /// what clients must send; other users can see it here (default: RLDB_TOKEN)
        #[argh(option, arg_name = "text")]
        token: Option<String>,

        /// a file that holds the token
        #[argh(option, arg_name = "file")]
        token_file: Option<PathBuf>,

        /// let anyone in, even on an address that other machines can reach
        #[argh(switch)]
        no_token: bool,

        /// the most connections at once (default 256)
        #[argh(option, arg_name = "n", default = "limits::CLIENTS", from_str_fn(values::size))]
        max_clients: usize,

        /// the largest request, in MiB (default 64)
        #[argh(option, arg_name = "n", from_str_fn(values::size))]
        max_message_mb: Option<usize>,

        /// the most observations in one request (default 4096)
        #[argh(option, arg_name = "n", default = "4096", from_str_fn(values::size))]
        max_batch_size: usize,

        /// the model's name over gRPC, besides "policy" (default: its file's, less the suffix)
        #[argh(option, arg_name = "name")]
        name: Option<String>,
    }
}

/// What every connection shares.
struct Server {
    policy: Served,
    name: String,
    guard: Guard,
    max_bytes: usize,
    /// For a client to take its reply.
    timeout: Duration,
}

impl Server {
    fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }
}

impl Serve {
    pub fn run(mut self, job: &mut Job) -> Result<()> {
        let guard = Guard::new(self.token.as_deref(), self.token_file.as_deref(), self.no_token)?;
        if self.listen.is_empty() {
            self.listen.push("grpc://".parse().map_err(anyhow::Error::msg)?);
        }
        // A slow load should not end in a port that is taken.
        let listeners = self.listen.iter().map(|address| guard.bind(address));
        let listeners = listeners.collect::<Result<Vec<_>>>()?;
        ensure!(!self.model.contains("://"), "the model must be a file; addresses go in --listen");
        let file = ModelFile::open(job, &self.model, &self.model_options())?;
        let stem = Path::new(&self.model).file_stem().unwrap_or_default().to_string_lossy();
        let server = Arc::new(Server {
            policy: Served::load(file, self.settings()?, self.max_batch_size)?,
            name: self.name.unwrap_or(stem.into_owned()),
            guard,
            max_bytes: (self.max_message_mb)
                .map_or(limits::MESSAGE_BYTES, |size| size.saturating_mul(1 << 20)),
            timeout: self.timeout,
        });
        server.policy.warnings.iter().for_each(|warning| listen::warn(warning));

        stop::catch();
        let seats = Seats::new(self.max_clients);
        let addresses: Vec<Address> = listeners.iter().map(|own| own.address.clone()).collect();
        for listener in listeners {
            let (server, protocol) = (server.clone(), listener.address.protocol);
            listener.spawn(seats.clone(), move |stream| match protocol {
                Protocol::Grpc => oip::talk(&server, stream),
                Protocol::Zmq => zmq::talk(&server, stream),
                Protocol::WebSocket => websocket::talk(&server, stream),
            })?;
        }
        listen::announce(&addresses);
        stop::wait();
        server.policy.close();
        Ok(())
    }

    fn settings(&self) -> Result<Settings> {
        let (backends, model) = (self.backends(Choice::Auto), self.model_options());
        let mut backend = match &backends.choices[..] {
            [Choice::Auto] => None,
            [Choice::Named(name)] => Some(name.clone()),
            _ => bail!("this command runs on one backend; name one with --backend"),
        };
        for name in backends.options.iter().filter_map(|option| option.backend.as_ref()) {
            let chosen = backend.get_or_insert(name.clone());
            let is_chosen = chosen == name || chosen.ends_with(&format!("librldb_{name}.so"));
            ensure!(is_chosen, "an option is for {name}, and the backend is {chosen}; drop it");
        }
        Ok(Settings {
            backend,
            options: backends.options.into_iter().map(|own| (own.key, own.value)).collect(),
            threads: backends.threads,
            overrides: model.overrides,
            obs_shapes: model.import.obs_shapes,
            all_outputs: true,
            ..Settings::default()
        })
    }
}
