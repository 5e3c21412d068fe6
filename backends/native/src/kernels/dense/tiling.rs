//! A product's results as units of work: blocks of rows, by matrices, by panels of columns.

use std::ops::Range;

#[derive(Clone, Copy)]
pub(super) struct Tiling {
    pub rows: usize,
    pub block_rows: usize,
    pub matrices: usize,
    /// The columns and the panels are those of one matrix.
    pub columns: usize,
    pub panels: usize,
    pub panel_columns: usize,
    /// The most panels in one patch.
    pub max_panels: usize,
    pub units: usize,
}

/// Neighbouring units of one matrix and one block of rows.
pub(super) struct Patch {
    pub matrix: usize,
    pub rows: Range<usize>,
    pub panels: Range<usize>,
    pub columns: Range<usize>,
}

impl Tiling {
    /// `largest` is the most rows and columns in a patch, and `tile` has those of a kernel.
    pub fn new(
        [rows, matrices, columns]: [usize; 3],
        largest: [usize; 2],
        tile: [usize; 2],
    ) -> Tiling {
        let block_rows = rows.div_ceil(rows.div_ceil(largest[0])).next_multiple_of(tile[0]);
        let (panels, max_panels) = (columns.div_ceil(tile[1]), largest[1] / tile[1]);
        let units = rows.div_ceil(block_rows) * matrices * panels;
        Tiling {
            rows,
            block_rows,
            matrices,
            columns,
            panels,
            panel_columns: tile[1],
            max_panels,
            units,
        }
    }

    #[inline(always)]
    pub fn patches(&self, units: Range<usize>) -> impl Iterator<Item = Patch> {
        let (mut left, mut block, mut matrix, mut first) = (units.len(), 0, 0, 0);
        // A small layer would notice the divisions, and it always starts at the first unit.
        if units.start > 0 {
            let rest = units.start / self.panels;
            (block, matrix, first) =
                (rest / self.matrices, rest % self.matrices, units.start % self.panels);
        }
        std::iter::from_fn(move || {
            let end = self.panels.min(first + left.min(self.max_panels));
            let patch = (left > 0).then(|| Patch {
                matrix,
                rows: block * self.block_rows..self.rows.min((block + 1) * self.block_rows),
                panels: first..end,
                columns: first * self.panel_columns..self.columns.min(end * self.panel_columns),
            });
            (left, first) = (left - (end - first), end);
            if first == self.panels {
                (matrix, first) = (matrix + 1, 0);
            }
            if matrix == self.matrices {
                (block, matrix) = (block + 1, 0);
            }
            patch
        })
    }
}
