//! `rldb-net`: policies over the network. Each command has a file or a folder of its own.

mod agent;
mod bench;
mod folder_watch;
mod guard;
mod listen;
mod serve;
mod stop;
mod trainer;

use std::process::ExitCode;

use argh::{EarlyExit, FromArgs};
use rldb_commands::values;
use rldb_jobs::{Job, Status};

/// Serve reinforcement-learning policies, and link agents to their trainer.
#[derive(FromArgs)]
#[argh(
    help_triggers("-h", "--help", "help"),
    example = "{command_name} serve policy.onnx --listen grpc://127.0.0.1:8001",
    note = "Results go to standard output as JSON Lines. Nothing on the network is encrypted.",
    error_code(1, "A check failed."),
    error_code(2, "An error, usage errors included.")
)]
struct RldbNet {
    /// print the version
    #[argh(switch, short = 'V')]
    version: bool,

    #[argh(subcommand)]
    command: Option<Command>,
}

#[derive(FromArgs)]
#[argh(subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
enum Command {
    Serve(serve::Serve),
    Trainer(trainer::Trainer),
    Agent(agent::Agent),
    Bench(bench::Bench),
}

impl Command {
    fn run(self, job: &mut Job) -> anyhow::Result<()> {
        match self {
            Command::Serve(command) => command.run(job),
            Command::Trainer(command) => command.run(job),
            Command::Agent(command) => command.run(job),
            Command::Bench(command) => command.run(job),
        }
    }
}

fn main() -> ExitCode {
    rldb_commands::exit_code(run())
}

fn run() -> Result<Status, EarlyExit> {
    let arguments = rldb_commands::arguments()?;
    if arguments == [rldb_jobs::worker::COMMAND] {
        rldb_jobs::worker::serve();
    }
    match RldbNet::from_args(&["rldb-net"], &rldb_commands::split_equals(&arguments))? {
        RldbNet { version: true, .. } => {
            let output = format!("rldb-net {}", env!("CARGO_PKG_VERSION"));
            Err(EarlyExit { output, status: Ok(()) })
        }
        RldbNet { command: Some(command), .. } => {
            Ok(Job::run(guard::without_token(arguments), |job| command.run(job)))
        }
        RldbNet { command: None, .. } => Err("a command is needed".to_owned().into()),
    }
}
