//! Where a product finds its inputs.

use anyhow::{Result, bail, ensure};

use crate::plan::{MAX_ELEMENTS, Plan, element_count};

/// Row `r` of a product's input is made of a run of values from `starts[r] + offset`, for each of
/// `offsets`. So a convolution reads its windows in place.
#[derive(Clone)]
pub struct Rows {
    pub(super) starts: Vec<u32>,
    pub(super) offsets: Vec<u32>,
    pub(super) run: usize,
    /// The groups of a convolution. Group `g` reads its runs `g * run` values further on.
    pub(super) groups: usize,
    /// Every value that any group reads lies below this.
    pub(super) extent: usize,
    /// There is one group, whose rows lie end to end.
    pub(super) is_contiguous: bool,
}

impl Rows {
    pub fn new(starts: &[usize], offsets: &[usize], run: usize, groups: usize) -> Result<Rows> {
        let (Some(last_start), Some(last_offset), 1..) =
            (starts.iter().max(), offsets.iter().max(), run * groups)
        else {
            bail!("its input is empty");
        };
        let extent = last_start.saturating_add(*last_offset).saturating_add(run * groups);
        ensure!(extent <= MAX_ELEMENTS, "it reads past the end of its input");
        let is_contiguous =
            groups == 1 && offsets == [0] && starts.iter().copied().eq((0..extent).step_by(run));
        let narrow = |places: &[usize]| places.iter().map(|&at| at as u32).collect();
        let (starts, offsets) = (narrow(starts), narrow(offsets));
        Ok(Rows { starts, offsets, run, groups, extent, is_contiguous })
    }

    pub fn contiguous(count: usize, depth: usize) -> Result<Rows> {
        let extent = element_count(&[count, depth])?;
        ensure!(extent > 0, "its input is empty");
        let starts = (0..extent as u32).step_by(depth).collect();
        Ok(Rows { starts, offsets: vec![0], run: depth, groups: 1, extent, is_contiguous: true })
    }

    pub fn count(&self) -> usize {
        self.starts.len()
    }

    pub fn starts(&self) -> &[u32] {
        &self.starts
    }

    /// With fewer than three rows, reading the weights once for each is no slower than a tile.
    pub(super) fn are_few(&self) -> bool {
        self.is_contiguous && self.count() < 3
    }

    /// All that the packing of weights depends on, so that layers which agree on it can share them.
    pub fn form(&self) -> (bool, bool, usize, usize) {
        (self.are_few(), self.is_contiguous, self.run, self.groups)
    }

    /// Checks that the rows suit weights of this depth, and counts a step's copy of them.
    pub(super) fn fit(&self, plan: &mut Plan, depth: usize) -> Result<()> {
        let given = self.offsets.len() * self.run;
        ensure!(given == depth, "it takes {depth} values a row, but is given {given}");
        plan.budget.hold((self.starts.len() + self.offsets.len()) * size_of::<u32>())
    }
}
