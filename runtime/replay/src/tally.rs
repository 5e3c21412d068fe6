//! Counts the rows of a log in which something happens.

/// How many rows there are, and the numbers of the first and the last. Those are 0 if there are none.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    pub count: usize,
    pub first: usize,
    pub last: usize,
}

impl Tally {
    /// Rows are added in the log's order.
    pub(crate) fn add(&mut self, row: usize) {
        if self.count == 0 {
            self.first = row;
        }
        self.count += 1;
        self.last = row;
    }
}
