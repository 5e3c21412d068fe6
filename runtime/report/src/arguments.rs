//! Reads the command line as `rldb` does. What each flag takes is learnt from the help.

use anyhow::{Result, anyhow, bail, ensure};
use argh::{EarlyExit, FromArgs};

use crate::{read, write};

/// Joins a flag's two values into the one word that argh can take. No argument holds it.
pub const PAIR_JOINT: char = '\0';

/// Those of this process, less the program's name. `help COMMAND` becomes `COMMAND --help`.
pub fn typed() -> Result<Vec<String>> {
    let words = std::env::args_os().skip(1);
    let words = words
        .map(|word| word.into_string().map_err(|text| anyhow!("{text:?} is not UTF-8; rename it")));
    let mut words = words.collect::<Result<Vec<String>>>()?;
    if words.first().is_some_and(|first| matches!(&**first, "help" | "--help" | "-h")) {
        words = words.into_iter().skip(1).take(1).collect();
        words.retain(|word| !word.starts_with('-'));
        words.push("--help".to_owned());
    }
    Ok(words)
}

/// `None` when the words ask for help, which is printed.
pub fn parse<Flags: FromArgs>(command: &str, words: &[String]) -> Result<Option<Flags>> {
    let help = Flags::from_args(&[command], &["--help"]).err().map(|exit| exit.output);
    let help = help.unwrap_or_default();
    let words = for_argh(words.iter().map(String::as_str), &help)?;
    match Flags::from_args(&[command], &Vec::from_iter(words.iter().map(String::as_str))) {
        Ok(flags) => Ok(Some(flags)),
        Err(EarlyExit { output, status: Ok(()) }) => write::to_stdout(output).map(|()| None),
        Err(EarlyExit { output, .. }) => {
            let cause = Vec::from_iter(output.split_whitespace()).join(" ");
            let typed = cause.strip_prefix("Unrecognized argument: ");
            match typed.and_then(|typed| nearest(typed, &help)) {
                Some(flag) => bail!("{cause}; did you mean {flag}?"),
                None => bail!("{cause}; see `{command} --help`"),
            }
        }
    }
}

/// argh knows neither `--flag=value`, nor a flag with two values, nor a lone dash.
fn for_argh<'a>(mut typed: impl Iterator<Item = &'a str>, help: &str) -> Result<Vec<String>> {
    let mut words = Vec::new();
    while let Some(word) = typed.next() {
        if word == "--" {
            words.extend([word].into_iter().chain(&mut typed).map(String::from));
        } else if word == "-" {
            words.push(read::STANDARD_INPUT.to_owned());
        } else if word.starts_with('-') {
            let (flag, attached) = word.split_once('=').map_or((word, None), |(f, v)| (f, Some(v)));
            let count = value_count(flag, help);
            ensure!(
                count > 0 || attached.is_none(),
                "{flag} takes no value; give it alone, or leave it out"
            );
            let values = Vec::from_iter(attached.into_iter().chain(&mut typed).take(count));
            words.push(flag.to_owned());
            words.extend((!values.is_empty()).then(|| values.join(&PAIR_JOINT.to_string())));
        } else {
            words.push(word.to_owned());
        }
    }
    Ok(words)
}

/// The usage line has `[--switch]` or `[--pair <a> <b>]`. It lacks a flag that has a short form.
fn value_count(flag: &str, help: &str) -> usize {
    let mut entries = help.lines().next().unwrap_or_default().split(['[', ']']);
    let entry = entries.find(|entry| entry.split(' ').next() == Some(flag));
    entry.map_or(1, |entry| entry.matches('<').count())
}

/// The flag that differs in at most a third of its letters.
fn nearest<'a>(typed: &str, help: &'a str) -> Option<&'a str> {
    let flags = help.split_whitespace().filter(|word| word.starts_with("--"));
    let (distance, flag) = flags.map(|flag| (strsim::levenshtein(typed, flag), flag)).min()?;
    (3 * distance <= flag.len() - "--".len() && distance > 0).then_some(flag)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_command_line_is_taken_or_refused() {
        let help = "Usage: x [--strict] [--rename <a> <b>] [--title <text>] [--] [<file...>]";
        let seeds = ["- --strict --rename a b --title=é -- -o", "--strict --rename=a b"];
        let target = rldb_fuzz::Target::new("command line of rldb-report");
        target.tokens(&[b" ", b"=", b"--"]).bytes(&seeds, |bytes| {
            let text = String::from_utf8_lossy(bytes);
            nearest(&text, help);
            for_argh(text.split(' '), help).is_ok()
        });
    }
}
