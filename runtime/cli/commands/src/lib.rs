//! `rldb`: arguments in, records out.
//!
//! Internal to rldb.

mod benchmark;
mod calibrate;
mod compare;
mod env_flags;
mod evaluate;
mod export;
mod flags;
mod infer;
mod info;
mod inspect;
mod install;
mod monitor;
mod play;
mod quantize;
mod record;
mod tune;
pub mod values;
mod verify;
mod zoo;

use std::io::Write;
use std::process::ExitCode;

use argh::{EarlyExit, FromArgs};
use rldb_jobs::{Job, Status, worker};

/// Export, quantize, benchmark and judge reinforcement-learning policies on the device that will run them.
#[derive(FromArgs)]
#[argh(
    help_triggers("-h", "--help", "help"),
    example = "{command_name} benchmark policy.onnx --backend all --rate 50 | rldb-report",
    note = "Results go to standard output as JSON Lines, or as a table on a terminal.",
    error_code(1, "A check failed."),
    error_code(2, "An error, usage errors included.")
)]
struct Rldb {
    /// print the version
    #[argh(switch, short = 'V')]
    version: bool,

    #[argh(subcommand)]
    command: Option<Command>,
}

#[derive(FromArgs)]
#[argh(subcommand)]
enum Command {
    Info(info::Info),
    Inspect(inspect::Inspect),
    Export(export::Export),
    Infer(infer::Infer),
    Verify(verify::Verify),
    Benchmark(benchmark::Benchmark),
    Monitor(monitor::Monitor),
    Quantize(quantize::Quantize),
    Evaluate(evaluate::Evaluate),
    Calibrate(calibrate::Calibrate),
    Compare(compare::Compare),
    Tune(tune::Tune),
    Zoo(zoo::Zoo),
    Play(play::Play),
    Record(record::Record),
    Install(install::Install),
}

impl Command {
    fn run(self, job: &mut Job) -> anyhow::Result<()> {
        match self {
            Command::Info(command) => command.run(job),
            Command::Inspect(command) => command.run(job),
            Command::Export(command) => command.run(job),
            Command::Infer(command) => command.run(job),
            Command::Verify(command) => command.run(job),
            Command::Benchmark(command) => command.run(job),
            Command::Monitor(command) => command.run(job),
            Command::Quantize(command) => command.run(job),
            Command::Evaluate(command) => command.run(job),
            Command::Calibrate(command) => command.run(job),
            Command::Compare(command) => command.run(job),
            Command::Tune(command) => command.run(job),
            Command::Zoo(command) => command.run(job),
            Command::Play(command) => command.run(job),
            Command::Record(command) => command.run(job),
            Command::Install(command) => command.run(job),
        }
    }
}

pub fn main() -> ExitCode {
    exit_code(run())
}

/// Also prints the help, the version or the usage error that a program ended with.
pub fn exit_code(ending: Result<Status, EarlyExit>) -> ExitCode {
    // A closed pipe is no error, and there is nowhere to report any other.
    let status = match ending {
        Ok(status) => status,
        Err(EarlyExit { output, status: Ok(()) }) => {
            let _ = writeln!(std::io::stdout(), "{}", output.trim_end());
            Status::Done
        }
        Err(EarlyExit { output, status: Err(()) }) => {
            let _ =
                writeln!(std::io::stderr(), "error: {}\nAdd --help for usage.", output.trim_end());
            Status::Error
        }
    };
    ExitCode::from(status as u8)
}

/// Those of this process, less the program's name.
pub fn arguments() -> Result<Vec<String>, String> {
    let arguments = std::env::args_os().skip(1).map(|argument| {
        argument.into_string().map_err(|text| format!("{text:?} is not UTF-8; rename it"))
    });
    let arguments = arguments.collect::<Result<Vec<String>, String>>()?;
    if rldb_jobs::shows_token(&arguments) {
        return Err("addresses and options are recorded, so put the token in RLDB_TOKEN".to_owned());
    }
    Ok(arguments)
}

fn run() -> Result<Status, EarlyExit> {
    let arguments = arguments()?;
    if arguments == [worker::COMMAND] {
        worker::serve();
    }
    match Rldb::from_args(&["rldb"], &split_equals(&arguments))? {
        Rldb { version: true, .. } => {
            Err(EarlyExit { output: format!("rldb {}", env!("CARGO_PKG_VERSION")), status: Ok(()) })
        }
        Rldb { command: Some(command), .. } => Ok(Job::run(arguments, |job| command.run(job))),
        Rldb { command: None, .. } => Err("a command is needed".to_owned().into()),
    }
}

/// argh knows `--flag value`, but not `--flag=value`.
pub fn split_equals(arguments: &[String]) -> Vec<&str> {
    let flags_end =
        arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len());
    let split = arguments.iter().enumerate().flat_map(|(index, argument)| {
        argument.splitn(if index < flags_end && argument.starts_with("--") { 2 } else { 1 }, '=')
    });
    split.collect()
}
