//! Functions of two tensors, with NumPy's broadcasting.

use anyhow::Result;
use rldb_onnx::facts::{broadcast_offsets, broadcast_shape};
use rldb_tensor::Element;

use crate::plan::{Fault, Memory, Plan, ReadHandle, Value, WriteHandle, element_count};
use crate::simd::{Kernel, Vector};

/// A result cut into rows, along which each operand either advances or stays on one element.
struct Broadcast {
    row_length: usize,
    advances: [bool; 2],
    starts: Vec<[u32; 2]>,
}

impl Broadcast {
    fn new(plan: &mut Plan, operands: [&Value; 2]) -> Result<(Broadcast, Vec<usize>)> {
        let shape = broadcast_shape(operands[0].shape(), operands[1].shape())?;
        element_count(&shape)?;
        let padded = operands
            .map(|value| [&vec![1; shape.len() - value.shape().len()], value.shape()].concat());
        let advances_on = |axis: usize| padded.each_ref().map(|own| own[axis] == shape[axis]);
        let long_axes = || (0..shape.len()).filter(|&axis| shape[axis] != 1);
        let advances = long_axes().next_back().map_or([true; 2], advances_on);
        let outer = long_axes().rfind(|&axis| advances_on(axis) != advances).map_or(0, |a| a + 1);
        let row_length: usize = shape[outer..].iter().product();
        plan.budget.hold(shape[..outer].iter().product::<usize>() * size_of::<[u32; 2]>())?;
        let [left, right] = padded.each_ref().map(|own| {
            let own_row: usize = own[outer..].iter().product();
            let rows = broadcast_offsets(&own[..outer], &shape[..outer]);
            rows.map(move |row| (row * own_row) as u32)
        });
        let starts = left.zip(right).map(<[u32; 2]>::from).collect();
        Ok((Broadcast { row_length: row_length.max(1), advances, starts }, shape))
    }
}

/// A plain loop, for any types.
pub fn combine<T: Element, U: Element>(
    plan: &mut Plan,
    operands: [&Value; 2],
    function: impl Fn(T, T) -> Result<U, Fault> + Send + 'static,
) -> Result<Value> {
    let (broadcast, shape) = Broadcast::new(plan, operands)?;
    let mut ports = plan.ports();
    let (left, right) = (ports.read::<T>(operands[0])?, ports.read::<T>(operands[1])?);
    let (result, mut output) = ports.write::<U>(&shape)?;
    ports.finish(move |memory| {
        let (left, right) = (memory.read(&left), memory.read(&right));
        let steps = broadcast.advances.map(usize::from);
        let rows = memory.write(&mut output).chunks_mut(broadcast.row_length);
        for (row, &[a, b]) in rows.zip(&broadcast.starts) {
            let (left, right) = (&left[a as usize..], &right[b as usize..]);
            for (at, element) in row.iter_mut().enumerate() {
                *element = function(left[at * steps[0]], right[at * steps[1]])?;
            }
        }
        Ok(())
    })?;
    Ok(result)
}

#[derive(Debug, Clone, Copy)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
}

struct Calculate {
    operands: [ReadHandle<f32>; 2],
    output: WriteHandle<f32>,
    broadcast: Broadcast,
    operator: Arithmetic,
}

impl Calculate {
    #[inline(always)]
    fn each<V: Vector>(&mut self, memory: &Memory, operator: impl Fn(V, V) -> V) {
        let Broadcast { row_length, advances, ref starts } = self.broadcast;
        let output = memory.write(&mut self.output);
        for (row, starts) in output.chunks_mut(row_length).zip(starts) {
            let left = &memory.read(&self.operands[0])[starts[0] as usize..];
            let right = &memory.read(&self.operands[1])[starts[1] as usize..];
            let (first_left, first_right) = (V::splat(left[0]), V::splat(right[0]));
            for at in (0..row.len()).step_by(V::LANES) {
                let a = if advances[0] { V::load_up_to(&left[at..]) } else { first_left };
                let b = if advances[1] { V::load_up_to(&right[at..]) } else { first_right };
                operator(a, b).store_up_to(&mut row[at..]);
            }
        }
    }
}

impl Kernel for Calculate {
    fn run<V: Vector>(&mut self, memory: &Memory) {
        macro_rules! each {
            ($operator:tt) => {
                V::enter(
                    #[inline(always)]
                    || self.each(memory, #[inline(always)] |a: V, b| a $operator b),
                )
            };
        }
        match self.operator {
            Arithmetic::Add => each!(+),
            Arithmetic::Sub => each!(-),
            Arithmetic::Mul => each!(*),
            Arithmetic::Div => each!(/),
        }
    }
}

/// The four operations on `f32`, in vectors.
pub fn calculate(plan: &mut Plan, a: &Value, operator: Arithmetic, b: &Value) -> Result<Value> {
    let (broadcast, shape) = Broadcast::new(plan, [a, b])?;
    let mut ports = plan.ports();
    let operands = [ports.read(a)?, ports.read(b)?];
    let (result, output) = ports.write(&shape)?;
    ports.finish_kernel(Calculate { operands, output, broadcast, operator })?;
    Ok(result)
}
