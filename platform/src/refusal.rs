//! An error that another setting may cure, by which setting that is.

use std::fmt;

#[derive(Debug)]
pub enum Refusal {
    Cpu(String),
    Priority(String),
    LockMemory(String),
    Monitor(String),
    Gpu(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Refusal::Cpu(message)
        | Refusal::Priority(message)
        | Refusal::LockMemory(message)
        | Refusal::Monitor(message)
        | Refusal::Gpu(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for Refusal {}
