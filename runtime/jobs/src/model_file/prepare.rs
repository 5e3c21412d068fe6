//! A model's graph in the form that a command needs, ready for any backend.

use anyhow::{Context, Result, anyhow, bail};
use rldb_onnx::Model;
use rldb_onnx::facts::Facts;
use rldb_onnx::signature::{Batch, OutputRole, Signature};
use rldb_tensor::TooLarge;

use super::{Graph, ModelFile, timed};
use crate::rows::output_batch_axis;

/// The form of a model that a command needs.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// By default 1, or the only size that the model takes.
    pub batch_size: Option<usize>,
    /// The shape of one row of some inputs, as a file of observations shows it.
    pub row_shapes: Vec<(String, Vec<usize>)>,
    /// Otherwise only the action, its scores and the state are computed.
    pub all_outputs: bool,
}

pub struct Prepared {
    pub plan: Plan,
    pub graph: Option<Model>,
    pub encoded: Option<Vec<u8>>,
    pub batch_size: Option<usize>,
    /// Reading the file included.
    pub ns: u64,
}

impl ModelFile {
    /// Returns the shapes that `--obs-shape` gives, by the name of their input.
    pub fn check_obs_shapes(&self, signature: &Signature) -> Result<Vec<(String, Vec<usize>)>> {
        let check_one = |(name, shape): &(Option<String>, Vec<usize>)| {
            let name = name.as_ref().unwrap_or(&signature.inputs[signature.main_input].port.name);
            let text = shape.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
            match signature.check_row_shape(name, shape) {
                Ok(()) => Ok((name.clone(), shape.clone())),
                Err(error) => {
                    bail!("--obs-shape {text} does not fit: {error:#}; correct it, or leave it out")
                }
            }
        };
        self.options.import.obs_shapes.iter().map(check_one).collect()
    }

    pub fn input_shapes(
        &self,
        signature: &Signature,
        batch_size: usize,
        plan: &Plan,
    ) -> Result<Vec<Vec<usize>>> {
        let stated = self.check_obs_shapes(signature)?;
        signature.input_shapes(batch_size, &[&plan.row_shapes[..], &stated].concat())
    }

    pub fn prepare(&self, plan: &Plan) -> Result<Prepared> {
        let Some(Graph { model, signature }) = self.graph() else {
            return Ok(Prepared {
                plan: plan.clone(),
                graph: None,
                encoded: None,
                batch_size: plan.batch_size,
                ns: 0,
            });
        };
        let wanted =
            signature.outputs.iter().filter(|o| plan.all_outputs || o.role != OutputRole::Other);
        let outputs: Vec<&str> = wanted.map(|output| output.port.name.as_str()).collect();
        let at_size = |size| model.prepared(&self.input_shapes(signature, size, plan)?, &outputs);
        let batch_size = plan.batch_size.or(signature.batch.only_size()).unwrap_or(1);
        let (graph, ns) = timed(|| at_size(batch_size).map(|graph| (graph.encode(), graph)));
        let could_be_smaller = batch_size > 1 && signature.batch == Batch::Dynamic;
        let (encoded, graph) = match graph {
            Err(error) if could_be_smaller && error.is::<TooLarge>() && at_size(1).is_ok() => {
                return Err(too_large(batch_size, &format!("{error:#}")));
            }
            graph => graph?,
        };
        if could_be_smaller {
            check_batch_is_free(signature, &at_size(1)?, &graph, batch_size)?;
        }
        let (graph, encoded, batch_size) = (Some(graph), Some(encoded), Some(batch_size));
        Ok(Prepared { plan: plan.clone(), graph, encoded, batch_size, ns: self.read_ns + ns })
    }
}

fn too_large(size: usize, cause: &str) -> anyhow::Error {
    anyhow!("a batch of {size} does not fit: {cause}; use a smaller batch")
}

/// An export can declare a dynamic batch and still have its example's size baked into a reshape.
fn check_batch_is_free(
    signature: &Signature,
    single: &Model,
    batch: &Model,
    size: usize,
) -> Result<()> {
    let facts = Facts::of(batch);
    if let Some(cause) = &facts.first_oversized
        && Facts::of(single).first_oversized.is_none()
    {
        return Err(too_large(size, cause));
    }
    for output in signature.outputs.iter().filter(|output| output.role != OutputRole::Other) {
        let name = &output.port.name;
        match facts.get(name) {
            Some(fact) => drop(output_batch_axis(signature, name, &fact.shape, size)?),
            // Then it is the analysis that falls short, and the backend finds out the shape.
            None if facts.folding_fell_short() || Facts::of(single).get(name).is_none() => {}
            None => {
                let cause = facts.first_gap.context("a shape does not fit")?;
                bail!(
                    "the batch size of output '{name}' was frozen at export: a batch of {size} \
                     fails at {cause}; use --batch-size 1, or export it again with a dynamic batch \
                     axis"
                );
            }
        }
    }
    Ok(())
}
