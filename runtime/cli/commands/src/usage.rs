//! What argh lacks: `--flag=value`, `help COMMAND`, and a guess at a mistyped word.
//!
//! The words that a command takes are learnt from its help.

use argh::{EarlyExit, FromArgs};

const HELP: [&str; 3] = ["--help", "-h", "help"];

pub fn parse<Flags: FromArgs>(program: &str, arguments: &[String]) -> Result<Flags, EarlyExit> {
    let help_for = |words: &[&str]| match Flags::from_args(&[program], words) {
        Err(EarlyExit { output, status: Ok(()) }) => Some(output),
        _ => None,
    };
    let asks_first = arguments.first().is_some_and(|first| HELP.contains(&first.as_str()));
    let named = arguments.get(usize::from(asks_first)).filter(|word| !word.starts_with('-'));
    let (invocation, help) = match named.and_then(|name| Some((name, help_for(&[name, "-h"])?))) {
        Some((name, help)) => (format!("{program} {name}"), help),
        None => (program.to_owned(), help_for(&["-h"]).unwrap_or_default()),
    };
    let mut flags = arguments.iter().take_while(|word| *word != "--");
    if asks_first || flags.any(|word| HELP[..2].contains(&word.as_str())) {
        return Err(EarlyExit { output: help, status: Ok(()) });
    }
    let parsed = split_equals(arguments, &help)
        .and_then(|words| Flags::from_args(&[program], &words).map_err(|exit| exit.output));
    parsed.map_err(|cause| format!("{}\nSee `{invocation} --help`.", explain(&cause, &help)).into())
}

fn split_equals<'a>(arguments: &'a [String], help: &str) -> Result<Vec<&'a str>, String> {
    let is_switch = |flag: &str| help.contains(&format!("[{flag}]"));
    let (mut words, mut rest) = (Vec::new(), arguments.iter().map(String::as_str));
    while let Some(word) = rest.next() {
        match word.split_once('=') {
            _ if word == "--" => words.extend([word].into_iter().chain(&mut rest)),
            _ if !word.starts_with('-') || is_switch(word) => words.push(word),
            Some((flag, _)) if is_switch(flag) => {
                return Err(format!("{flag} takes no value; give it alone, or leave it out"));
            }
            Some((flag, value)) => words.extend([flag, value]),
            None => words.extend([word].into_iter().chain(rest.next())),
        }
    }
    Ok(words)
}

fn explain(cause: &str, help: &str) -> String {
    let cause = cause.trim_end();
    let typed = cause.strip_prefix("Unrecognized argument: ");
    match typed.and_then(|typed| nearest(typed, help)) {
        Some(word) => format!("{cause}; did you mean {word}?"),
        None => cause.to_owned(),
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
