//! Running a product of bytes: its sums a patch at a time, and what becomes of each row of them.

use std::ops::Range;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::finish::{Finisher, Line};
use super::sums::{Pass, Sums};
use crate::kernels::activation::Activation;
use crate::kernels::dense::Rows;
use crate::kernels::dense::tiling::{Patch, Tiling};
use crate::kernels::levels::{LevelsHandle, Rounding, byte_value, cleared};
use crate::plan::{Grid, Memory, ReadHandle, Split, WriteHandle};

pub enum Output {
    Sums(WriteHandle<i32>),
    Floats(WriteHandle<f32>),
    Levels(LevelsHandle, Rounding),
}

/// An [`Output`] while the step runs.
enum Sink<'a> {
    Sums(Grid<'a, i32>),
    Floats(Grid<'a, f32>),
    Levels(Grid<'a, u8>, &'a [AtomicU8], &'a Rounding),
}

pub struct IntegerProduct {
    /// The rows' extent, and the slack after it.
    pub input: ReadHandle<u8>,
    pub nans: ReadHandle<u8>,
    pub line_length: usize,
    pub zero: ReadHandle<u8>,
    pub weights: ReadHandle<i8>,
    /// These four have a value for each packed column, or none.
    pub corrections: ReadHandle<i32>,
    pub offsets: ReadHandle<i32>,
    pub scales: ReadHandle<f32>,
    pub biases: ReadHandle<f32>,
    pub kernel: Sums,
    pub finisher: Finisher,
    pub activation: Activation,
    pub rows: Rows,
    pub tiling: Tiling,
    /// The distance between the rows of a patch's sums in the scratch buffer.
    pub stride: usize,
    pub split: Split,
}

/// What a run reads.
struct Operands<'a> {
    product: &'a IntegerProduct,
    input: &'a [u8],
    /// The marks of the input's lines that had a NaN. It is empty if none had.
    nans: &'a [u8],
    zero: i32,
    weights: &'a [i8],
    corrections: &'a [i32],
    offsets: &'a [i32],
    scales: &'a [f32],
    biases: &'a [f32],
}

impl IntegerProduct {
    pub fn run(&self, memory: &Memory, output: &mut Output, scratch: &mut [f32]) {
        let (tiling, nans) = (&self.tiling, memory.read(&self.nans));
        let operands = Operands {
            product: self,
            input: memory.read(&self.input),
            nans: if nans.iter().fold(0, |any, mark| any | mark) == 0 { &[] } else { nans },
            zero: byte_value(memory.read(&self.zero)[0]),
            weights: memory.read(&self.weights),
            corrections: memory.read(&self.corrections),
            offsets: memory.read(&self.offsets),
            scales: memory.read(&self.scales),
            biases: memory.read(&self.biases),
        };
        let (count, columns) = (tiling.rows, tiling.matrices * tiling.columns);
        let sink = match output {
            Output::Sums(handle) => Sink::Sums(Grid::new(memory.write(handle), count, columns)),
            Output::Floats(handle) => Sink::Floats(Grid::new(memory.write(handle), count, columns)),
            Output::Levels(LevelsHandle { bytes, nans }, rounding) => {
                let bytes = Grid::new(memory.write(bytes), count, columns);
                Sink::Levels(bytes, cleared(memory.write(nans)), rounding)
            }
        };
        memory.share(self.split, tiling.units, scratch, |units, scratch| {
            for patch in tiling.patches(units) {
                // SAFETY: no two calls are given the same unit.
                unsafe { operands.patch(&patch, scratch, &sink) };
            }
        });
    }
}

impl Operands<'_> {
    /// # Safety
    /// No other thread is writing this patch of the sink.
    unsafe fn patch(&self, patch: &Patch, scratch: &mut [f32], sink: &Sink<'_>) {
        let IntegerProduct { rows, tiling, finisher, activation, stride, .. } = self.product;
        let (width, count) = (tiling.panel_columns, patch.columns.len());
        let first = (patch.matrix * tiling.panels + patch.panels.start) * width;
        let packed = first..first + patch.panels.len() * width;
        self.add_up(patch, packed.clone(), bytemuck::cast_slice_mut(scratch));
        let first = patch.matrix * tiling.columns + patch.columns.start;
        for (index, row) in patch.rows.clone().enumerate() {
            let values = &mut scratch[index * stride..][..packed.len()];
            let start = rows.starts[row] as usize + patch.matrix * rows.run;
            if !self.offsets.is_empty() {
                self.put_offsets_back(start, packed.start, bytemuck::cast_slice_mut(values));
            }
            let has_nan = !self.nans.is_empty() && self.has_nan(start);
            let (rows, columns) = (row..row + 1, first..first + count);
            let [scales, biases] =
                [self.scales, self.biases].map(|all| all.get(packed.clone()).unwrap_or_default());
            match sink {
                Sink::Sums(grid) => {
                    // SAFETY: the caller's promise.
                    let mut output = unsafe { grid.claim(rows, columns) };
                    output.row(0).copy_from_slice(bytemuck::cast_slice(&values[..count]));
                    if has_nan {
                        output.row(0).fill(0);
                    }
                }
                Sink::Floats(grid) => {
                    // SAFETY: the caller's promise.
                    let mut output = unsafe { grid.claim(rows, columns) };
                    (finisher.to_floats)(
                        Line { values, scales, biases },
                        activation,
                        output.row(0),
                    );
                    if has_nan {
                        output.row(0).fill(f32::NAN);
                    }
                }
                Sink::Levels(grid, nans, rounding) => {
                    // SAFETY: the caller's promise.
                    let mut output = unsafe { grid.claim(rows, columns) };
                    let line = Line { values, scales, biases };
                    if (finisher.to_bytes)(line, activation, rounding, output.row(0)) || has_nan {
                        nans[row].store(1, Relaxed);
                    }
                }
            }
        }
    }

    fn add_up(&self, patch: &Patch, packed: Range<usize>, sums: &mut [i32]) {
        let IntegerProduct { rows, kernel, stride, .. } = self.product;
        let quads = rows.run.div_ceil(4);

        let pass = Pass {
            input: &self.input[patch.matrix * rows.run..],
            starts: &rows.starts[patch.rows.clone()],
            offsets: &rows.offsets,
            quads,
            weights: &self.weights[packed.start * rows.offsets.len() * quads * 4..],
            corrections: &self.corrections[packed],
        };
        // SAFETY: every group's runs end within the rows' extent, and the input has the
        // slack that rounds the last one up to a quad.
        unsafe { kernel(&pass, sums, *stride) };
    }

    fn runs(&self, start: usize) -> impl Iterator<Item = Range<usize>> {
        let rows = &self.product.rows;
        rows.offsets.iter().map(move |&at| start + at as usize..start + at as usize + rows.run)
    }

    /// Packing took an offset from each weight of a column, so that column's sum lacks the offset
    /// times the total of the row's inputs.
    #[inline(never)]
    fn put_offsets_back(&self, start: usize, first: usize, sums: &mut [i32]) {
        let add = |total: i32, &byte: &u8| total.wrapping_add(byte_value(byte) - self.zero);
        let total = self.runs(start).fold(0, |total, run| self.input[run].iter().fold(total, add));
        for (sum, offset) in sums.iter_mut().zip(&self.offsets[first..]) {
            *sum = sum.wrapping_add(offset.wrapping_mul(total));
        }
    }

    #[cold]
    fn has_nan(&self, start: usize) -> bool {
        let length = self.product.line_length;
        self.runs(start)
            .any(|run| self.nans[run.start / length..run.end.div_ceil(length)].contains(&1))
    }
}
