//! Progress, warnings and errors, on standard error.

use std::collections::HashSet;
use std::io::{Write, stderr};

use super::progress;
use crate::interrupt;

#[derive(Default)]
pub struct Console {
    warned: HashSet<String>,
}

impl Console {
    /// Replaces the last progress line. It shows only on a terminal.
    pub fn progress(&mut self, text: &str) {
        progress::step(text);
    }

    pub fn warn(&mut self, text: &str) {
        self.line("warning", text);
    }

    /// A warning that several of a model's backends share is shown for the first alone.
    pub fn warn_about(&mut self, model: &str, backend: Option<&str>, text: &str) {
        if self.warned.insert(format!("{model}: {text}")) {
            let name = model.rsplit('/').next().unwrap_or(model);
            let backend = backend.map_or(String::new(), |backend| format!(" on {backend}"));
            let colon = if name.is_empty() && backend.is_empty() { "" } else { ": " };
            self.warn(&format!("{name}{backend}{colon}{text}"));
        }
    }

    pub fn error(&mut self, text: &str) {
        self.line("error", text);
    }

    pub fn line(&mut self, label: &str, text: &str) {
        interrupt::stop_if_asked();
        progress::clear();
        // Nobody is left to tell if standard error is gone.
        let _ = writeln!(stderr(), "{label}: {}", printable(text));
    }
}

/// Names come from other people's files, and must not steer the terminal.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
