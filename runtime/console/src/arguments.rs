//! What argh lacks: `--flag=value`, a flag with two values, a lone dash, `help COMMAND`, and a guess
//! at a mistyped word. What each flag takes is learnt from the help.

use std::io::{Write, stderr};
use std::process::ExitCode;

use argh::{EarlyExit, FromArgs};

pub const HELP: [&str; 3] = ["--help", "-h", "help"];

/// Joins a flag's two values into the one word that argh can take. No argument can hold it.
pub const PAIR_JOINT: &str = "\0";

/// The arguments of this process, less the program's name.
pub fn typed() -> Result<Vec<String>, EarlyExit> {
    let as_text = |word: std::ffi::OsString| {
        word.into_string().map_err(|word| format!("{word:?} is not UTF-8; rename it").into())
    };
    std::env::args_os().skip(1).map(as_text).collect()
}

/// argh would take a lone dash for a flag, so `dash` is what stands in for one.
pub fn parse<Flags: FromArgs>(
    program: &str,
    arguments: &[String],
    dash: &str,
) -> Result<Flags, EarlyExit> {
    let help_for = |words: &[&str]| match Flags::from_args(&[program], words) {
        Err(EarlyExit { output, status: Ok(()) }) => Some(output),
        _ => None,
    };
    let mut invocation = program.to_owned();
    let mut help = help_for(&["--help"]).unwrap_or_default();
    let asks_first = arguments.first().is_some_and(|first| HELP.contains(&first.as_str()));
    // A word is a command if it has a help of its own.
    if let Some(word) = arguments.get(usize::from(asks_first))
        && let Some(own) = help_for(&[word, "--help"]).filter(|own| *own != help)
    {
        invocation = format!("{program} {word}");
        help = own;
    }
    let mut flags = arguments.iter().take_while(|word| *word != "--");
    if asks_first || flags.any(|word| HELP[..2].contains(&word.as_str())) {
        return Err(EarlyExit { output: help, status: Ok(()) });
    }
    let parsed = for_argh(arguments, &help, dash).and_then(|words| {
        let words = Vec::from_iter(words.iter().map(String::as_str));
        Flags::from_args(&[program], &words).map_err(|exit| exit.output)
    });
    parsed.map_err(|cause| format!("{}\nSee `{invocation} --help`.", explain(&cause, &help)).into())
}

/// Prints the help, the version or the usage error, and gives the exit status for it.
pub fn exit_early(EarlyExit { output, status }: EarlyExit) -> ExitCode {
    // If these cannot be written, there is nowhere to say so.
    if status.is_ok() {
        let _ = crate::print(format!("{}\n", output.trim_end()));
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(stderr(), "error: {output}");
    ExitCode::from(2)
}

fn for_argh(arguments: &[String], help: &str, dash: &str) -> Result<Vec<String>, String> {
    let mut typed = arguments.iter().map(String::as_str);
    let mut words = Vec::new();
    while let Some(word) = typed.next() {
        if word == "--" {
            words.extend([word].into_iter().chain(&mut typed).map(String::from));
        } else if word == "-" {
            words.push(dash.to_owned());
        } else if word.starts_with('-') {
            let (flag, attached) = word.split_once('=').map_or((word, None), |(f, v)| (f, Some(v)));
            let count = value_count(flag, help);
            if count == 0 && attached.is_some() {
                return Err(format!("{flag} takes no value; give it alone, or leave it out"));
            }
            let values = Vec::from_iter(attached.into_iter().chain(&mut typed).take(count));
            words.push(flag.to_owned());
            words.extend((!values.is_empty()).then(|| values.join(PAIR_JOINT)));
        } else {
            words.push(word.to_owned());
        }
    }
    Ok(words)
}

/// The usage line has `[--switch]` or `[--pair <a> <b>]`. Any other flag takes one value.
fn value_count(flag: &str, help: &str) -> usize {
    let mut entries = help.lines().next().unwrap_or_default().split(['[', ']']);
    let entry = entries.find(|entry| entry.split(' ').next() == Some(flag));
    entry.map_or(1, |entry| entry.matches('<').count())
}

fn explain(cause: &str, help: &str) -> String {
    let cause = cause.trim_end().replace(PAIR_JOINT, " ");
    let typed = cause.strip_prefix("Unrecognized argument: ");
    match typed.and_then(|typed| nearest(typed, help)) {
        Some(word) => format!("{cause}; did you mean {word}?"),
        None => cause,
    }
}

/// The flag or command that differs in at most a third of its letters.
fn nearest<'a>(typed: &str, help: &'a str) -> Option<&'a str> {
    let entries = help.lines().filter_map(|line| line.strip_prefix("  "));
    // An entry is "name", "--long" or "-s, --long", and then its description.
    let words = entries.filter_map(|entry| entry.split(' ').find(|word| !word.ends_with(',')));
    let distances = words.map(|word| (strsim::levenshtein(typed, word), word));
    let (distance, word) = distances.min()?;
    (distance > 0 && 3 * distance <= word.trim_start_matches('-').len()).then_some(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_command_line_is_taken_or_refused() {
        let help = "Usage: x [--strict] [--rename <a> <b>] [--title <text>] [--]\n  --strict";
        let seeds = ["- --strict --rename a b --title=é -- -o", "--strict --rename=a b"];
        let target = rldb_fuzz::Target::new("flags and their values");
        target.tokens(&[b" ", b"=", b"--"]).bytes(&seeds, |bytes| {
            let text = String::from_utf8_lossy(bytes);
            nearest(&text, help);
            for_argh(&Vec::from_iter(text.split(' ').map(String::from)), help, "-").is_ok()
        });
    }
}
