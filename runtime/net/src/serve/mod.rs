//! `rldb-net serve`: a policy behind the Open Inference Protocol, ZeroMQ and openpi's WebSocket.

mod describe;
mod fit;
#[cfg(test)]
mod fuzz;
mod maps;
mod oip;
mod policy;
mod pool;
mod sequences;
mod websocket;
mod zmq;

use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rldb_jobs::{Choice, Job, ModelFile, Status};
use rldb_wire::{Address, Protocol, limits};

use self::policy::Served;
use crate::flags::{local_settings, server_command};
use crate::guard::Guard;
use crate::listen::{self, Ports};
use crate::{stop, values};

/// How long the runs and loads that are under way at a signal have to finish.
const CLOSING_TIME: Duration = Duration::from_secs(1);
/// How long the error of a hang has to be written, and the backend's exit handlers to run.
const ERROR_TIME: Duration = Duration::from_secs(5);
const STILL_BUSY: &str = "the backend is still busy, and the server ends without it";

server_command! {
    rldb_commands::model_command;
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
    /// For the backend to act, and for a client to take its reply.
    timeout: Duration,
}

impl Server {
    fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    /// Returns at a signal. A run cannot be stopped, so one that hangs is an error, which ends the
    /// server for a supervisor to restart.
    fn watch_backend(&self) -> Result<()> {
        while !stop::is_asked() {
            ensure!(
                self.policy.pool.longest_run() < self.timeout,
                "the backend was silent for {:?}; choose another --backend, or raise --timeout",
                self.timeout
            );
            thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }
}

impl Serve {
    pub fn run(self, job: &mut Job) -> Result<()> {
        let guard = self.guard()?;
        // A slow load should not end in a port that is taken.
        let ports = Ports::bind(&guard, &self.listen)?;
        ensure!(!self.model.contains("://"), "the model must be a file; addresses go in --listen");
        let file = ModelFile::open(job, &self.model, &self.model_options())?;
        let stem = Path::new(&self.model).file_stem().unwrap_or_default().to_string_lossy();
        let settings = local_settings(self.backends(Choice::Auto), self.model_options())?;
        let server = Arc::new(Server {
            policy: Served::load(file, settings, self.max_batch_size)?,
            name: self.name.unwrap_or(stem.into_owned()),
            guard,
            max_bytes: (self.max_message_mb)
                .map_or(limits::MESSAGE_BYTES, |size| size.saturating_mul(1 << 20)),
            timeout: self.timeout,
        });
        server.policy.warnings.iter().for_each(|warning| listen::warn(warning));

        stop::catch();
        let shared = server.clone();
        ports.open(self.max_clients, move |protocol, stream| match protocol {
            Protocol::Grpc => oip::talk(&shared, stream),
            Protocol::Zmq => zmq::talk(&shared, stream),
            Protocol::WebSocket => websocket::talk(&shared, stream),
        })?;
        if let Err(hang) = server.watch_backend() {
            stop::exit_after(ERROR_TIME, Status::Error as i32, STILL_BUSY)?;
            return Err(hang);
        }
        stop::exit_after(CLOSING_TIME, Status::Done as i32, STILL_BUSY)?;
        server.policy.pool.close();
        Ok(())
    }
}
