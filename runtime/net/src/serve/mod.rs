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
use rldb_console::signals;
use rldb_jobs::{BackendChoice, Job, Status};
use rldb_wire::{Address, Protocol, limits};

use self::policy::Served;
use crate::flags::{in_process, server_command};
use crate::guard::Guard;
use crate::listen::Ports;
use crate::values;

/// How long the runs and loads that are under way at a signal have to finish.
const CLOSING_TIME: Duration = Duration::from_secs(1);
/// How long the error of a hang has to be written, and the backend's exit handlers to run.
const ERROR_TIME: Duration = Duration::from_secs(5);
const STILL_BUSY: &str = "the backend is still busy, and the server ends without it";

server_command! {
    rldb_program::model_command;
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
        while !signals::is_caught() {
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
        let file = job.open_model(&self.model, &self.model_options())?;
        let stem = Path::new(&self.model).file_stem().unwrap_or_default().to_string_lossy();
        let backends = in_process(&self.backends(BackendChoice::Auto))?;
        let server = Arc::new(Server {
            policy: Served::load(file, &backends, self.max_batch_size)?,
            name: self.name.unwrap_or(stem.into_owned()),
            guard,
            max_bytes: (self.max_message_mb)
                .map_or(limits::MESSAGE_BYTES, |size| size.saturating_mul(1 << 20)),
            timeout: self.timeout,
        });
        server
            .policy
            .warnings
            .iter()
            .for_each(|warning| rldb_console::warn(&job.explain_warning(warning)));

        signals::catch_as_server();
        let shared = server.clone();
        ports.open(self.max_clients, move |protocol, stream| match protocol {
            Protocol::Grpc => oip::talk(&shared, stream),
            Protocol::Zmq => zmq::talk(&shared, stream),
            Protocol::WebSocket => websocket::talk(&shared, stream),
        })?;
        if let Err(hang) = server.watch_backend() {
            exit_after(ERROR_TIME, Status::Error)?;
            return Err(hang);
        }
        exit_after(CLOSING_TIME, Status::Done)?;
        server.policy.pool.close();
        Ok(())
    }
}

/// Ends the process after `wait`, with a warning, unless it has ended by then.
///
/// A backend that hangs cannot be stopped. It may also hold a lock that its exit handlers want, so
/// those are left out.
fn exit_after(wait: Duration, status: Status) -> std::io::Result<()> {
    let exit = move || {
        thread::sleep(wait);
        rldb_console::warn(STILL_BUSY);
        // SAFETY: it takes no pointer.
        unsafe { libc::_exit(status as i32) }
    };
    thread::Builder::new().spawn(exit).map(drop)
}
