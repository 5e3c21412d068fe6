//! An error that another setting may cure, by which setting that is.

use std::fmt;

#[derive(Debug)]
pub enum Refusal {
    Interpreter(String),
    Timeout(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Refusal::Interpreter(message) | Refusal::Timeout(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for Refusal {}
