//! Results on standard output, and warnings and errors on standard error.

use std::io::{ErrorKind, Write, stderr, stdout};

use anyhow::{Context, Result};

use crate::{progress, signals};

/// A reader that has closed its pipe, as `head` does, is no error.
pub fn print(contents: impl AsRef<[u8]>) -> Result<()> {
    match stdout().write_all(contents.as_ref()).and_then(|()| stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

pub fn warn(text: &str) {
    say("warning", text);
}

pub fn error(text: &str) {
    say("error", text);
}

/// Writes `label: text` on standard error, in place of the line of progress.
pub fn say(label: &str, text: &str) {
    signals::stop_if_ending();
    progress::clear();
    // If standard error is gone, there is nobody left to tell.
    let _ = stderr().write_all(format!("{label}: {}\n", printable(text)).as_bytes());
}

/// Names come from other people's files, so they must not steer the terminal or reverse the text.
pub fn printable(text: &str) -> String {
    let reverses = |letter| matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|letter: char| letter.is_control() || reverses(letter), " ")
}
