//! Reads the command line.

use anyhow::{Result, anyhow, bail};
use argh::{EarlyExit, FromArgs};

use crate::{read, write};

const SWITCHES: [&str; 7] = [
    "--help",
    "--version",
    "--markdown",
    "--allow-missing",
    "--strict",
    "--show-steps",
    "--show-max",
];
const PAIRS: [&str; 3] = ["--xlim", "--ylim", "--rename"];
/// Joins a flag's two values into the one word that argh can take. No argument holds it.
pub const PAIR_JOINT: char = '\0';

/// The flags after the words of `command`. `None` when they asked for help, which is printed.
pub fn parse<Flags: FromArgs>(command: &[&str]) -> Result<Option<Flags>> {
    let typed = std::env::args_os().skip(command.len());
    let typed = typed
        .map(|word| word.into_string().map_err(|text| anyhow!("{text:?} is not UTF-8; rename it")));
    let words = for_argh(typed.collect::<Result<Vec<String>>>()?.into_iter());
    match Flags::from_args(command, &Vec::from_iter(words.iter().map(String::as_str))) {
        Ok(flags) => Ok(Some(flags)),
        Err(EarlyExit { output, status: Ok(()) }) => write::to_stdout(output).map(|()| None),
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
        } else if word == "-o" || (word.starts_with("--") && !SWITCHES.contains(&word.as_str())) {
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
