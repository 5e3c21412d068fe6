//! What `rldb` and `rldb-net` do alike, from their arguments to their exit status.

use std::io::Write;
use std::process::ExitCode;

use argh::EarlyExit;
use rldb_jobs::{Status, worker};

use crate::secrets;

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
            $crate::program::run(|arguments| {
                let Program { version, command } = $crate::usage::parse($name, &arguments)?;
                if version {
                    let output = concat!($name, " ", env!("CARGO_PKG_VERSION")).to_owned();
                    return Err(argh::EarlyExit { output, status: Ok(()) });
                }
                let lacking = concat!("a command is needed\nSee `", $name, " --help`.");
                let command = command.ok_or(lacking.to_owned())?;
                Ok(rldb_jobs::Job::run(for_records(arguments), |job| match command {
                    $(Command::$variant(flags) => flags.run(job),)*
                }))
            })
        }
    };
}

/// Also prints the help, the version or the usage error that `work` ends with.
pub fn run(work: impl FnOnce(Vec<String>) -> Result<Status, EarlyExit>) -> ExitCode {
    // A closed pipe is no error, and there is nowhere to report any other.
    let status = match arguments().map_err(EarlyExit::from).and_then(work) {
        Ok(status) => status,
        Err(EarlyExit { output, status: Ok(()) }) => {
            let _ = writeln!(std::io::stdout(), "{}", output.trim_end());
            Status::Done
        }
        Err(EarlyExit { output, status: Err(()) }) => {
            let _ = writeln!(std::io::stderr(), "error: {output}");
            Status::Error
        }
    };
    ExitCode::from(status as u8)
}

/// Those of this process, less the program's name. A worker does not come back from here.
fn arguments() -> Result<Vec<String>, String> {
    // This comes first, because the other errors repeat the argument that they are about.
    let typed = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    secrets::refuse(&Vec::from_iter(typed))?;
    let arguments = std::env::args_os().skip(1).map(|argument| {
        argument.into_string().map_err(|text| format!("{text:?} is not UTF-8; rename it"))
    });
    let arguments = arguments.collect::<Result<Vec<String>, String>>()?;
    if arguments == [worker::COMMAND] {
        worker::serve();
    }
    Ok(arguments)
}
