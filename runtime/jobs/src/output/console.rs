//! Progress, warnings and errors, on standard error.

use std::collections::HashSet;
use std::io::{IsTerminal, Write, stderr};

/// Longer than this, a progress line could wrap, and then it cannot be erased.
const PROGRESS_WIDTH: usize = 78;
const BAR_WIDTH: usize = 20;

#[derive(Default)]
pub struct Console {
    warned: HashSet<String>,
    shows_progress: bool,
}

impl Console {
    /// Replaces the last progress line. It shows only on a terminal.
    pub fn progress(&mut self, text: &str) {
        if stderr().is_terminal() {
            let text: String = printable(text).chars().take(PROGRESS_WIDTH).collect();
            let _ = write!(stderr(), "\r\x1b[K{text}");
            self.shows_progress = true;
        }
    }

    pub fn progress_bar(&mut self, label: &str, share: f64, detail: &str) {
        let filled = (share * BAR_WIDTH as f64) as usize;
        let bar = "#".repeat(filled) + &"-".repeat(BAR_WIDTH.saturating_sub(filled));
        self.progress(&format!("[{bar}] {:3.0}% {detail}: {label}", share * 100.0));
    }

    pub fn clear_progress(&mut self) {
        if std::mem::take(&mut self.shows_progress) {
            let _ = write!(stderr(), "\r\x1b[K");
        }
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
        self.clear_progress();
        // Nobody is left to tell if standard error is gone.
        let _ = writeln!(stderr(), "{label}: {}", printable(text));
    }
}

/// Names come from other people's files, and must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
