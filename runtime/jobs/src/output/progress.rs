//! The one line of progress, on standard error if that is a terminal.
//!
//! A line that stands still counts its seconds, so a long step needs no reports of its own.

use std::io::{IsTerminal, Write, stderr};
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use super::console::printable;
use crate::interrupt;

const USUAL_COLUMNS: usize = 80;
const BAR_WIDTH: usize = 20;
const SECOND: Duration = Duration::from_secs(1);
const FRAME: Duration = Duration::from_millis(100);

static LINE: Mutex<Option<Line>> = Mutex::new(None);
static HAS_CHANGED: Condvar = Condvar::new();

struct Line {
    text: String,
    since: Instant,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Step,
    Bar,
    Timing,
}

/// Replaces the last line.
pub fn step(text: &str) {
    show(text, Kind::Step, Duration::ZERO);
}

pub fn bar(label: &str, share: f64, detail: &str) {
    let filled = (share * BAR_WIDTH as f64) as usize;
    let bar = "#".repeat(filled) + &"-".repeat(BAR_WIDTH.saturating_sub(filled));
    show(&format!("[{bar}] {:3.0}% {detail}: {label}", share * 100.0), Kind::Bar, FRAME);
}

/// While samples are taken, the line changes only in this call, and only once a second.
pub fn timing(text: &str) {
    show(text, Kind::Timing, SECOND);
}

pub fn clear() {
    let mut line = lock();
    if line.take().is_some() {
        let _ = write!(stderr(), "\r\x1b[K");
    }
}

fn lock() -> MutexGuard<'static, Option<Line>> {
    LINE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn show(text: &str, kind: Kind, least_gap: Duration) {
    static CLOCK: Once = Once::new();
    interrupt::stop_if_asked();
    if !stderr().is_terminal() {
        return;
    }
    let mut line = lock();
    if line.as_ref().is_none_or(|last| last.kind != kind || last.since.elapsed() >= least_gap) {
        draw(text, "");
        *line = Some(Line { text: text.to_owned(), since: Instant::now(), kind });
        if kind != Kind::Timing {
            CLOCK.call_once(|| _ = interrupt::spawn(Box::new(count_seconds)));
            HAS_CHANGED.notify_one();
        }
    }
}

fn count_seconds() {
    let mut line = lock();
    loop {
        let counted = line.as_ref().filter(|line| line.kind != Kind::Timing);
        if let Some(line) = counted.filter(|line| line.since.elapsed() >= SECOND) {
            draw(&line.text, &format!(" ({} s)", line.since.elapsed().as_secs()));
        }
        let nap = if counted.is_some() { SECOND } else { Duration::MAX };
        line = HAS_CHANGED.wait_timeout(line, nap).unwrap_or_else(PoisonError::into_inner).0;
    }
}

/// A line that wraps cannot be erased.
fn draw(text: &str, ending: &str) {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: `size` is a valid place for the answer.
    unsafe { libc::ioctl(libc::STDERR_FILENO, libc::TIOCGWINSZ, &mut size) };
    let columns = if size.ws_col == 0 { USUAL_COLUMNS } else { size.ws_col.into() };
    let room = columns.saturating_sub(ending.len() + 2);
    let _ = stderr().write_all(format!("\r\x1b[K{:.room$}{ending}", printable(text)).as_bytes());
}
