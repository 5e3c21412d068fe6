//! `rldb-net serve`: a policy behind the Open Inference Protocol, ZeroMQ and openpi's WebSocket.

use std::path::PathBuf;

use anyhow::{Result, bail};
use rldb_jobs::Job;
use rldb_wire::{Address, limits};

use crate::guard::Guard;
use crate::values;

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
    }
}

impl Serve {
    pub fn run(self, _job: &mut Job) -> Result<()> {
        Guard::new(self.token.as_deref(), self.token_file.as_deref(), self.no_token)?;
        bail!("{}: no protocol can be served yet", self.model)
    }
}
