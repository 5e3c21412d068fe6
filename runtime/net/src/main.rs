//! `rldb-net`: policies over the network. Each command has a file or a folder of its own.

mod agent;
mod bench;
mod flags;
mod folder_watch;
mod guard;
mod listen;
mod serve;
mod trainer;

use std::process::ExitCode;

use rldb_program::{program, values};

program! {
    /// Serve reinforcement-learning policies, and link agents to their trainer.
    #[argh(
        example = "{command_name} serve policy.onnx --listen grpc://127.0.0.1:8001",
        note = "Results go to standard output as JSON Lines. Nothing on the network is encrypted."
    )]
    "rldb-net" {
        Serve(serve::Serve),
        Trainer(trainer::Trainer),
        Agent(agent::Agent),
        Bench(bench::Bench),
    }
}

fn main() -> ExitCode {
    run_program(guard::without_token)
}
