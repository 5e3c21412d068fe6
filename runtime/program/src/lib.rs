//! What `rldb` and `rldb-net` do alike, from their arguments to their exit status.
//!
//! Internal to rldb.

mod env_flags;
mod hints;
mod model_flags;
mod secrets;
pub mod values;

use std::process::ExitCode;

use anyhow::Result;
use argh::{EarlyExit, FromArgs};
use rldb_console::{arguments, signals};
use rldb_jobs::{Job, Status};
use rldb_worker::Children;

/// Declares a program's commands, and `run_program`, which is given what of the command line the
/// records may repeat. A command is a struct of flags with `fn run(self, &mut Job)`.
#[macro_export]
macro_rules! program {
    ($(#[$($attribute:tt)*])* $name:literal { $($variant:ident($flags:ty),)* }) => {
        #[derive(argh::FromArgs)]
        $(#[$($attribute)*])*
        #[argh(
            help_triggers("-h", "--help", "help"),
            error_code(1, "A check failed."),
            error_code(2, "An error, usage errors included.")
        )]
        struct Program {
            /// print the version
            #[argh(switch, short = 'V')]
            version: bool,

            #[argh(subcommand)]
            command: Option<Command>,
        }

        #[derive(argh::FromArgs)]
        #[argh(subcommand)]
        #[allow(clippy::large_enum_variant, reason = "there is only ever one")]
        enum Command {
            $($variant($flags),)*
        }

        fn run_program(for_records: fn(Vec<String>) -> Vec<String>) -> std::process::ExitCode {
            $crate::run(|arguments| {
                let Program { version, command } = $crate::parse($name, &arguments)?;
                if version {
                    let output = concat!($name, " ", env!("CARGO_PKG_VERSION")).to_owned();
                    return Err(argh::EarlyExit { output, status: Ok(()) });
                }
                let lacking = concat!("a command is needed\nSee `", $name, " --help`.");
                let command = command.ok_or(lacking.to_owned())?;
                Ok($crate::run_job::<Program>(for_records(arguments), |job| match command {
                    $(Command::$variant(flags) => flags.run(job),)*
                }))
            })
        }
    };
}

pub fn parse<Flags: FromArgs>(program: &str, words: &[String]) -> Result<Flags, EarlyExit> {
    arguments::parse(program, words, "-")
}

/// Gives `work` this process's arguments, and prints the help, the version or the usage error that
/// it ends with. A worker process never comes back from here.
pub fn run(work: impl FnOnce(Vec<String>) -> Result<Status, EarlyExit>) -> ExitCode {
    let run = || {
        // This comes first, because the other errors repeat the argument that they are about.
        let typed = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        secrets::refuse(&Vec::from_iter(typed))?;
        let words = arguments::typed()?;
        if words == [rldb_worker::COMMAND] {
            rldb_worker::serve();
        }
        work(words)
    };
    run().map_or_else(arguments::exit_early, |status| ExitCode::from(status as u8))
}

/// A signal ends the process, with its children, once the finished records are saved.
pub fn run_job<Flags: FromArgs>(
    arguments: Vec<String>,
    work: impl FnOnce(&mut Job) -> Result<()>,
) -> Status {
    let command = arguments.first().map_or("", String::as_str);
    let help = Flags::from_args(&[""], &[command, "--help"]).err().map(|exit| exit.output);
    let hints = hints::for_command(&help.unwrap_or_default());
    let job = Job::new(arguments, hints);
    let mut output = job.output.clone();
    let children = Children::from_now_on();
    signals::watch(&signals::ENDINGS, move || {
        children.end();
        if !signals::stdout_is_free() {
            output.close_stdout();
        }
        output.finish();
    });
    job.run(work)
}
