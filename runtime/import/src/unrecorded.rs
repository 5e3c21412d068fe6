//! One refusal for all that a file does not record, so that the user need not try once for each.

use std::fmt;

use anyhow::Result;

/// Each part has its own code, and so its own hint.
#[derive(Debug, Default)]
pub struct Unrecorded(pub Vec<rldb_record::Error>);

impl Unrecorded {
    /// Fails if anything was pushed.
    pub(crate) fn check(mut self) -> Result<()> {
        match self.0.len() {
            0 => Ok(()),
            1 => Err(self.0.remove(0).into()),
            _ => Err(self.into()),
        }
    }
}

impl fmt::Display for Unrecorded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, part) in self.0.iter().enumerate() {
            write!(f, "{}{part}", if at == 0 { "" } else { "; and " })?;
        }
        Ok(())
    }
}

impl std::error::Error for Unrecorded {}
