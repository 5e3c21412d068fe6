//! The commands that are named by the first argument.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, bail};
use argh::{EarlyExit, FromArgs};

use crate::{check, logs, read, render, write};

const SWITCHES: [&str; 6] =
    ["--help", "--markdown", "--allow-missing", "--strict", "--show-steps", "--show-max"];
const PAIRS: [&str; 3] = ["--xlim", "--ylim", "--rename"];
/// Joins a flag's two values into the one word that argh can take. No argument holds it.
pub const PAIR_JOINT: char = '\0';

/// `None` when the first argument names no command.
pub fn run() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let name = arguments.next()?;
    let words = for_argh(arguments);
    let status = match name.as_str() {
        "check" => parse_and(&name, &words, check::run),
        "stats" => parse_and(&name, &words, logs::stats),
        "plot" => parse_and(&name, &words, logs::plot),
        "plot-all" => parse_and(&name, &words, logs::plot_all),
        _ => return None,
    };
    Some(status.unwrap_or_else(|error| {
        say("error", &format!("{error:#}"));
        ExitCode::from(2)
    }))
}

pub fn say(level: &str, message: &str) {
    let _ = writeln!(std::io::stderr(), "{level}: {}", render::printable(message));
}

fn parse_and<Flags: FromArgs>(
    name: &str,
    words: &[String],
    run: fn(Flags) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    match Flags::from_args(&["rldb-report", name], &words) {
        Ok(flags) => run(flags),
        Err(EarlyExit { output, status: Ok(()) }) => {
            write::to_stdout(output).map(|()| ExitCode::SUCCESS)
        }
        Err(EarlyExit { output, .. }) => {
            let cause: Vec<&str> = output.split_whitespace().collect();
            bail!("{}; add --help for usage", cause.join(" "))
        }
    }
}

/// argh knows neither `--flag=value`, nor a flag with two values, nor a lone dash.
fn for_argh(mut arguments: impl Iterator<Item = String>) -> Vec<String> {
    let mut words = Vec::new();
    while let Some(word) = arguments.next() {
        if word == "--" {
            words.push(word);
            words.extend(arguments.by_ref());
        } else if word == "-" {
            words.push(read::STANDARD_INPUT.to_owned());
        } else if word.starts_with("--") && !SWITCHES.contains(&word.as_str()) {
            let (flag, attached) =
                word.split_once('=').map_or((&*word, None), |(f, v)| (f, Some(v)));
            let values = attached.map(String::from).into_iter().chain(arguments.by_ref());
            let values: Vec<String> = values.take(1 + usize::from(PAIRS.contains(&flag))).collect();
            words.push(flag.to_owned());
            words.extend((!values.is_empty()).then(|| values.join(&PAIR_JOINT.to_string())));
        } else {
            words.push(word);
        }
    }
    words
}
