//! The one line of progress, on standard error if that is a terminal.

use std::fmt::Write;
use std::io::{IsTerminal, stderr};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};

use crate::{printable, signals};

const SECOND: Duration = Duration::from_secs(1);
const DRAWS_PER_S: u8 = 10;
const BAR_STEPS: u64 = 1000;

/// The line, and the template that it is drawn by. Dropping it erases it.
static LINE: Mutex<Option<(ProgressBar, &str)>> = Mutex::new(None);

/// Replaces the last line. It then counts its seconds, so a long step needs no reports of its own.
pub fn step(text: &str) {
    show("{wide_msg}{waited}", Some(SECOND), |line| {
        line.reset_elapsed();
        line.set_message(printable(text));
    });
}

pub fn bar(label: &str, share: f64, detail: &str) {
    show("[{bar:20}] {percent:>3}% {wide_msg}", None, |line| {
        line.set_position((share * BAR_STEPS as f64) as u64);
        line.set_message(printable(&format!("{detail}: {label}")));
    });
}

/// For use while samples are taken. So as not to disturb them, the line is drawn only in this call
/// and only once a second.
pub fn timing(text: &str) {
    show("{wide_msg}", None, |line| {
        if line.message().is_empty() || line.elapsed() >= SECOND {
            line.reset_elapsed();
            line.set_message(printable(text));
        }
    });
}

pub fn clear() {
    LINE.lock().unwrap_or_else(PoisonError::into_inner).take();
}

fn show(template: &'static str, redraw_every: Option<Duration>, update: impl FnOnce(&ProgressBar)) {
    signals::stop_if_ending();
    if !stderr().is_terminal() {
        return;
    }
    let mut shown = LINE.lock().unwrap_or_else(PoisonError::into_inner);
    shown.take_if(|(_, own)| *own != template);
    let (line, _) = shown.get_or_insert_with(|| {
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        let style = style.progress_chars("#-").with_key("waited", seconds_waited);
        // The usual target draws nothing where TERM is not set, as on many serial consoles.
        let target =
            ProgressDrawTarget::term_like_with_hz(Box::new(Term::buffered_stderr()), DRAWS_PER_S);
        let line = ProgressBar::with_draw_target(Some(BAR_STEPS), target).with_style(style);
        redraw_every.inspect(|&interval| line.enable_steady_tick(interval));
        (line, template)
    });
    update(line);
    line.tick();
}

fn seconds_waited(state: &ProgressState, line: &mut dyn Write) {
    if state.elapsed() >= SECOND {
        let _ = write!(line, " ({} s)", state.elapsed().as_secs());
    }
}
