//! The rows among the data that give no values. Each may have been a step, so they are counted.

use super::layout::Layout;
use super::rows::Row;

#[derive(Default)]
pub struct Gaps {
    pub empty: Tally,
    pub commented: Tally,
    pub last_line: u64,
}

impl Gaps {
    /// Returns whether the row is one to pass over.
    pub fn take(&mut self, row: &Row<'_>, layout: Layout, column_count: usize) -> bool {
        let before = std::mem::replace(&mut self.last_line, row.line);
        if row.is_comment {
            let numbers = layout.of_row(row).numeric_cells;
            // The first cell may be a label that happens to begin with the mark.
            let is_like_data =
                row.cells.len() == column_count && numbers + 1 >= layout.numeric_cells;
            self.commented.add(row.line, u64::from(is_like_data && numbers > 0));
        } else if row.cells.is_empty() {
            self.empty.add(row.line, 1);
        } else if column_count == 1 && layout.number(row.cells[0]).is_some() {
            // With one column, an empty cell is an empty line.
            self.empty.add(before + 1, row.line.saturating_sub(before + 1));
        }
        row.is_comment || row.cells.is_empty()
    }
}

#[derive(Default)]
pub struct Tally {
    count: u64,
    first_line: u64,
}

impl Tally {
    pub fn add(&mut self, line: u64, count: u64) {
        if self.count == 0 {
            self.first_line = line;
        }
        self.count += count;
    }

    pub fn note(&self, fault: &str) -> Option<String> {
        let Tally { count, first_line } = self;
        match count {
            0 => None,
            1 => Some(format!("1 row is left out: line {first_line} has {fault}")),
            _ => {
                Some(format!("{count} rows are left out: like line {first_line}, each has {fault}"))
            }
        }
    }
}
