//! Finds the batch axis of each input, and turns declared shapes into fixed ones.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::{Input, InputRole, OutputRole, Signature, Topic};
use crate::{Dim, Port, shape_text};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Batch {
    Dynamic,
    Fixed(usize),
    Absent,
}

impl Batch {
    /// The only size that the model takes, if it is not free to choose.
    pub fn only_size(self) -> Option<usize> {
        match self {
            Batch::Dynamic => None,
            Batch::Fixed(size) => Some(size),
            Batch::Absent => Some(1),
        }
    }
}

/// Whether two shapes lay their elements out alike, differing only in axes of length 1.
pub fn same_but_for_ones(a: &[usize], b: &[usize]) -> bool {
    a.iter().filter(|&&length| length != 1).eq(b.iter().filter(|&&length| length != 1))
}

fn open_batch_axis(input: &Input, batch: Option<&Dim>) -> Option<usize> {
    let Some(dims) = &input.port.shape else { return Some(0) };
    let is_batch = |dim: &Dim| match dim {
        Dim::Open(symbol) if symbol.is_empty() => false,
        Dim::Open(symbol) => Some(dim) == batch || symbol.to_lowercase().contains("batch"),
        Dim::Fixed(_) => false,
    };
    let first_open = dims.iter().position(|dim| dim.fixed().is_none());
    // Only state, which is [layers, batch, hidden], has an unnamed batch axis past the front.
    let is_state = matches!(input.role, InputRole::State { .. });
    dims.iter().position(is_batch).or(first_open.filter(|&axis| axis == 0 || is_state))
}

fn fixed_batch_axis(input: &Input, size: usize) -> Option<usize> {
    let dims = input.port.dims();
    let is_layered_state = matches!(input.role, InputRole::State { .. }) && dims.len() == 3;
    let axes: &[usize] = if is_layered_state { &[1, 0] } else { &[0] };
    axes.iter().copied().find(|&axis| dims.get(axis) == Some(&Dim::Fixed(size)))
}

impl Signature {
    pub(super) fn find_batch(&mut self) {
        let main = self.inputs[self.main_input].clone();
        // PyTorch's recurrent layers take [steps, batch, features], and state of [layers, batch,
        // size].
        let states =
            self.inputs.iter().filter(|input| matches!(input.role, InputRole::State { .. }));
        let mut layered = states.map(|state| state.port.dims()).filter(|dims| dims.len() == 3);
        let of_state = layered.next().map(|dims| dims[1].clone());
        if let Some(axis) = open_batch_axis(&main, of_state.as_ref()) {
            for input in &mut self.inputs {
                input.batch_axis = open_batch_axis(input, main.port.dims().get(axis));
            }
            let all_have_one = self.inputs.iter().all(|input| input.batch_axis.is_some());
            self.batch = if all_have_one { Batch::Dynamic } else { Batch::Fixed(1) };
            self.doubt_frozen_outputs();
        } else if let [Dim::Fixed(size @ 1..), _, ..] = *main.port.dims() {
            // [3, 84, 84] is one image, unless everything else comes in threes as well.
            let leads = |port: &Port| port.dims().len() > 1 && port.dims()[0] == Dim::Fixed(size);
            let is_shared = self.outputs_with(OutputRole::Action).all(|action| leads(&action.port))
                && self.inputs.iter().all(|input| fixed_batch_axis(input, size).is_some());
            if size == 1 || is_shared {
                self.assume_batch(size);
            }
        }
    }

    /// For fixed shapes that are known to hold a batch of this size, however they look.
    pub fn assume_batch(&mut self, size: usize) {
        self.inputs.iter_mut().for_each(|input| input.batch_axis = fixed_batch_axis(input, size));
        self.batch = Batch::Fixed(size);
    }

    fn doubt_frozen_outputs(&mut self) {
        let used = self.outputs.iter().filter(|output| output.role != OutputRole::Other);
        for output in used.filter(|output| output.port.fixed_shape().is_some()) {
            if self.batch == Batch::Dynamic {
                self.doubts.push(Topic::BatchSize.with(format!(
                    "the inputs take any batch size, but output '{}' was frozen as {} at export; \
                     check it with `rldb verify`, or export it with a dynamic batch axis",
                    output.port.name,
                    shape_text(output.port.dims())
                )));
            }
        }
    }

    /// Fails unless one row of the named input can have this shape.
    pub fn check_row_shape(&self, name: &str, row: &[usize]) -> Result<()> {
        self.named(name)?.settle_row(row, &mut HashMap::new()).map(drop)
    }

    fn named(&self, name: &str) -> Result<&Input> {
        let input = self.inputs.iter().find(|input| input.port.name == name);
        input.with_context(|| format!("there is no input '{name}'"))
    }

    /// The whole shape of each input at one batch size. `row_shapes` gives the shape of one row
    /// for some inputs, by name: it settles open axes, and must agree with fixed ones.
    pub fn input_shapes(
        &self,
        batch_size: usize,
        row_shapes: &[(String, Vec<usize>)],
    ) -> Result<Vec<Vec<usize>>> {
        if let Some(only) = self.batch.only_size().filter(|&only| only != batch_size) {
            let limit = self.inputs.iter().find(|input| input.port.fixed_shape().is_some());
            let limit = &limit.unwrap_or(&self.inputs[self.main_input]).port;
            bail!(Topic::BatchSize.with(format!(
                "it takes {only} observation{} at a time, not {batch_size}: input '{}' is {}; \
                 export it with a dynamic batch axis, or use a batch size of {only}",
                if only == 1 { "" } else { "s" },
                limit.name,
                shape_text(limit.dims())
            )));
        }
        let mut symbols = HashMap::new();
        let mut settled = HashMap::new();
        for (name, row) in row_shapes {
            settled.insert(name, self.named(name)?.settle_row(row, &mut symbols)?);
        }
        let whole_shape = |input: &Input| {
            let mut shape = match settled.get(&input.port.name) {
                Some(row) => row.clone(),
                None => input.declared_row(&symbols)?,
            };
            if let Some(axis) = input.batch_axis {
                shape.insert(axis, batch_size);
            }
            Ok(shape)
        };
        self.inputs.iter().map(whole_shape).collect()
    }
}

impl Input {
    /// The axes of one row: all but the batch axis.
    pub fn row_dims(&self) -> Option<Vec<Dim>> {
        let dims = self.port.shape.as_ref()?.iter().enumerate();
        Some(
            dims.filter(|&(axis, _)| Some(axis) != self.batch_axis)
                .map(|(_, d)| d.clone())
                .collect(),
        )
    }

    pub fn fixed_row_shape(&self) -> Option<Vec<usize>> {
        self.row_dims()?.iter().map(Dim::fixed).collect()
    }

    fn declared_row(&self, symbols: &HashMap<String, usize>) -> Result<Vec<usize>> {
        let length = |dim: &Dim| match dim {
            Dim::Fixed(length) => Some(*length),
            Dim::Open(symbol) => symbols.get(symbol).copied(),
        };
        let row = self.row_dims().and_then(|dims| dims.iter().map(length).collect());
        row.with_context(|| {
            let shape = self.port.shape.as_deref().map_or("of no stated shape".into(), shape_text);
            Topic::ObservationShape.with(format!(
                "input '{}' is {shape}, which leaves more than the batch size open; give the \
                 shape of one observation, such as 3,84,84",
                self.port.name
            ))
        })
    }

    fn settle_row(
        &self,
        row: &[usize],
        symbols: &mut HashMap<String, usize>,
    ) -> Result<Vec<usize>> {
        let Some(dims) = self.row_dims() else { return Ok(row.to_vec()) };
        if let Some(fixed) = self.fixed_row_shape().filter(|fixed| same_but_for_ones(fixed, row)) {
            return Ok(fixed);
        }
        let fits = |(dim, &length): (&Dim, &usize)| dim.fixed().is_none_or(|fixed| fixed == length);
        ensure!(
            dims.len() == row.len() && dims.iter().zip(row).all(fits),
            "input '{}' takes observations of shape {}, not {row:?}",
            self.port.name,
            shape_text(&dims)
        );
        for (dim, &length) in dims.into_iter().zip(row) {
            if let Dim::Open(symbol) = dim
                && !symbol.is_empty()
            {
                symbols.insert(symbol, length);
            }
        }
        Ok(row.to_vec())
    }
}
