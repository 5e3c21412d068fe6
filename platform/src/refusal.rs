//! An error that another setting may cure, by which setting that is.

use std::fmt;

#[derive(Debug)]
pub enum Refusal {
    Scheduling(String),
    Monitor(String),
    Gpu(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Refusal::Scheduling(message) | Refusal::Monitor(message) | Refusal::Gpu(message)) =
            self;
        f.write_str(message)
    }
}

impl std::error::Error for Refusal {}
