//! A policy's graph at one batch size, ready for any backend.

use anyhow::{Context, Error, Result, bail};
use rldb_tensor::TooLarge;

use super::{Batch, OutputRole, Overrides, Signature, Topic};
use crate::facts::Facts;
use crate::{Model, Port};

impl Model {
    /// For a backend whose host gives it a raw file: the graph with any open batch axis pinned, and
    /// with every output in the place where the file lists it.
    pub fn pinned(&self, batch_size: usize) -> Result<Model> {
        let prepared = match self.inputs().iter().map(Port::fixed_shape).collect::<Option<Vec<_>>>()
        {
            // Such a graph need not be a policy, so no roles are looked for.
            Some(shapes) => {
                let outputs = Vec::from_iter(self.outputs().iter().map(|port| port.name.as_str()));
                self.prepared(&shapes, &outputs)?
            }
            None => {
                let signature = Signature::first_reading(self, &Overrides::default())?;
                signature.prepare(self, batch_size, &[], true)?
            }
        };
        Ok(prepared.with_outputs_as_listed())
    }
}

impl Signature {
    /// Pins the shapes of `model`'s inputs, as [`Self::input_shapes`] gives them. Unless
    /// `all_outputs` are wanted, only the action, its scores and the state are computed.
    pub fn prepare(
        &self,
        model: &Model,
        batch_size: usize,
        row_shapes: &[(String, Vec<usize>)],
        all_outputs: bool,
    ) -> Result<Model> {
        let wanted = self.outputs.iter().filter(|it| all_outputs || it.role != OutputRole::Other);
        let outputs: Vec<&str> = wanted.map(|output| output.port.name.as_str()).collect();
        let at_size = |size| model.prepared(&self.input_shapes(size, row_shapes)?, &outputs);
        if batch_size == 1 || self.batch != Batch::Dynamic {
            return at_size(batch_size);
        }
        match at_size(batch_size) {
            Ok(batch) => self.check_batch_is_free(&at_size(1)?, &batch, batch_size).map(|()| batch),
            Err(error) if error.is::<TooLarge>() && at_size(1).is_ok() => {
                Err(too_large(batch_size, &format!("{error:#}")))
            }
            Err(error) => Err(error),
        }
    }

    /// Where an output's batch axis is. An output that has none at a larger batch was frozen.
    pub fn output_batch_axis(
        &self,
        name: &str,
        shape: &[usize],
        size: usize,
    ) -> Result<Option<usize>> {
        if size == 1 {
            return Ok((self.batch != Batch::Absent && shape.first() == Some(&1)).then_some(0));
        }
        let fed = self.inputs.iter().find(|input| input.role.fed_from() == Some(name));
        let state_axis = fed.and_then(|input| input.batch_axis);
        let axis = state_axis.or(shape.iter().position(|&length| length != 1));
        let axis = axis.filter(|&axis| shape.get(axis) == Some(&size));
        axis.map(Some)
            .ok_or_else(|| frozen(name, &format!("it is {shape:?} for a batch of {size}")))
    }

    /// An export can declare a dynamic batch and still have its example's size baked into a reshape.
    fn check_batch_is_free(&self, single: &Model, batch: &Model, size: usize) -> Result<()> {
        let facts = Facts::of(batch);
        if let Some(cause) = &facts.first_oversized
            && Facts::of(single).first_oversized.is_none()
        {
            return Err(too_large(size, cause));
        }
        for output in self.outputs.iter().filter(|output| output.role != OutputRole::Other) {
            let name = &output.port.name;
            match facts.get(name) {
                Some(fact) => drop(self.output_batch_axis(name, &fact.shape, size)?),
                // Then it is the analysis that falls short, and the backend finds out the shape.
                None if facts.folding_fell_short() || Facts::of(single).get(name).is_none() => {}
                None => {
                    let cause = facts.first_gap.context("a shape does not fit")?;
                    bail!(frozen(name, &format!("a batch of {size} fails at {cause}")));
                }
            }
        }
        Ok(())
    }
}

fn too_large(size: usize, cause: &str) -> Error {
    let message = format!("a batch of {size} does not fit: {cause}; use a smaller batch");
    Topic::BatchSize.with(message).into()
}

fn frozen(output: &str, symptom: &str) -> Error {
    let message = format!(
        "the batch size of output '{output}' was frozen at export: {symptom}; export it again with \
         a dynamic batch axis, or use a batch size of 1"
    );
    Topic::BatchSize.with(message).into()
}
