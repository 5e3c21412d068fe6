//! What compiling a model may cost, so that a small file cannot fill the machine's memory or keep
//! it busy.

use anyhow::{Result, ensure};

/// A model's constants, tables, inputs, outputs and arena take at most this much,
const SPARE_MIB: usize = 1024;
/// and this many times its stored weights, which may be widened and padded.
const TIMES_STORED: usize = 8;

/// The most that one run writes, which is the arena's size before its buffers are shared.
const MAX_WRITTEN_GIB: u64 = 4;

/// The elements whose places are worked out one by one, in all.
const MAX_TABULATED: usize = 1 << 30;

/// About what working out one element's place takes, for a while.
const TABLE_BYTES: usize = 16;

pub(super) const REMEDY: &str = "use a smaller batch, or another backend";

pub struct Budget {
    bytes_left: usize,
    written_bytes: u64,
    tabulated: usize,
}

impl Budget {
    pub fn new(stored_bytes: usize) -> Budget {
        let bytes_left = stored_bytes.saturating_mul(TIMES_STORED).saturating_add(SPARE_MIB << 20);
        Budget { bytes_left, written_bytes: 0, tabulated: 0 }
    }

    pub fn check_room(&self, size_bytes: usize) -> Result<()> {
        ensure!(
            size_bytes <= self.bytes_left,
            "the model needs more memory than the limit of {SPARE_MIB} MiB beside its weights; \
             {REMEDY}"
        );
        Ok(())
    }

    /// Counts memory that the model keeps.
    pub fn hold(&mut self, size_bytes: usize) -> Result<()> {
        self.check_room(size_bytes)?;
        self.bytes_left -= size_bytes;
        Ok(())
    }

    pub(super) fn write(&mut self, size_bytes: usize) -> Result<()> {
        self.written_bytes += size_bytes as u64;
        ensure!(
            self.written_bytes <= MAX_WRITTEN_GIB << 30,
            "one run writes more than the limit of {MAX_WRITTEN_GIB} GiB; {REMEDY}"
        );
        Ok(())
    }

    /// Comes before a table of `count` places is made, and returns that number.
    pub fn tabulate(&mut self, count: usize) -> Result<usize> {
        self.check_room(count.saturating_mul(TABLE_BYTES))?;
        self.walk(count)
    }

    /// As [`Budget::tabulate`], where the places are not kept.
    pub fn walk(&mut self, count: usize) -> Result<usize> {
        self.tabulated += count;
        ensure!(
            self.tabulated <= MAX_TABULATED,
            "the model moves more than the limit of {MAX_TABULATED} elements; {REMEDY}"
        );
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn walks_that_each_fit_the_memory_still_add_up_to_a_limit() {
        let mut budget = Budget::new(0);
        (0..64).for_each(|_| assert!(budget.tabulate(1 << 24).is_ok()));
        assert!(budget.tabulate(1).unwrap_err().to_string().contains("moves more than the limit"));
    }
}
