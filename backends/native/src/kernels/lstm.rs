//! The gates of an LSTM, for one step in time.

use anyhow::{Result, ensure};

use crate::plan::{Memory, Plan, ReadHandle, Value, WriteHandle};
use crate::simd::math::{sigmoid, tanh};
use crate::simd::{Kernel, Vector};

struct Cell {
    gates: ReadHandle<f32>,
    old_cell: ReadHandle<f32>,
    hidden: WriteHandle<f32>,
    cell: WriteHandle<f32>,
    width: usize,
}

impl Kernel for Cell {
    fn run<V: Vector>(&mut self, memory: &Memory) {
        let (gates, old_cell) = (memory.read(&self.gates), memory.read(&self.old_cell));
        let (hidden, cell) = (memory.write(&mut self.hidden), memory.write(&mut self.cell));
        let width = self.width;
        V::enter(
            #[inline(always)]
            || {
                for row in (0..cell.len()).step_by(width) {
                    for column in (0..width).step_by(V::LANES) {
                        let gates = &gates[4 * row + column..];
                        let lanes = row + column..row + width;
                        let input = sigmoid(V::load_up_to(gates));
                        let output = sigmoid(V::load_up_to(&gates[width..]));
                        let forget = sigmoid(V::load_up_to(&gates[2 * width..]));
                        let candidate = tanh(V::load_up_to(&gates[3 * width..]));
                        let kept = forget * V::load_up_to(&old_cell[lanes.clone()]);
                        let new_cell = input.mul_add(candidate, kept);
                        new_cell.store_up_to(&mut cell[lanes.clone()]);
                        (output * tanh(new_cell)).store_up_to(&mut hidden[lanes]);
                    }
                }
            },
        );
    }
}

/// The new hidden state and cell. Each row of `gates` has the sums of the input, output, forget
/// and candidate gates, in ONNX's order.
pub fn advance(plan: &mut Plan, gates: &Value, cell: &Value) -> Result<(Value, Value)> {
    let width = cell.shape().last().copied().unwrap_or(0);
    ensure!(width > 0 && gates.count() == 4 * cell.count(), "its gates do not fit its state");
    let mut ports = plan.ports();
    let (gates, old_cell) = (ports.read(gates)?, ports.read(cell)?);
    let (new_hidden, hidden) = ports.write(cell.shape())?;
    let (new_cell, cell) = ports.write(cell.shape())?;
    ports.finish_kernel(Cell { gates, old_cell, hidden, cell, width })?;
    Ok((new_hidden, new_cell))
}
