//! Which input is being tried, so that a hang or a runaway allocation can name it.

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::fmt;
use std::io::{Write, stderr};

#[derive(Clone, Copy)]
pub struct Case {
    pub target: &'static str,
    pub number: u64,
}

impl fmt::Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "\"{}\" with RLDB_FUZZ_CASE={}", self.target, self.number)
    }
}

thread_local! {
    static CURRENT: Cell<Option<Case>> = const { Cell::new(None) };
}

pub fn set_current(case: Option<Case>) {
    CURRENT.set(case);
}

pub fn current() -> Option<Case> {
    CURRENT.get()
}

/// Writes past the test harness, which would lose what it had captured.
pub fn abort(case: Option<Case>, fault: &str) -> ! {
    let who = case.map_or("a test".to_owned(), |case| case.to_string());
    let _ = writeln!(stderr(), "{who} {fault}\n{}", Backtrace::capture());
    std::process::abort()
}
