//! A model's graph in the form that a command needs, ready for any backend.

use anyhow::Result;
use rldb_onnx::Model;
use rldb_onnx::signature::Signature;
use rldb_record::ErrorCode;

use super::{Graph, ModelFile, timed};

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

/// An engine file or an address has no graph, and its backend settles its batch size.
pub struct Prepared {
    pub plan: Plan,
    pub graph: Option<Model>,
    pub encoded: Option<Vec<u8>>,
    pub batch_size: Option<usize>,
    /// Reading the file included.
    pub ns: u64,
}

impl ModelFile {
    /// The shapes of one row that the plan and the user give, by the name of their input.
    pub fn row_shapes(
        &self,
        signature: &Signature,
        plan: &Plan,
    ) -> Result<Vec<(String, Vec<usize>)>> {
        let mut shapes = plan.row_shapes.clone();
        for (name, shape) in &self.options.import.obs_shapes {
            let name = name.as_ref().unwrap_or(&signature.inputs[signature.main_input].port.name);
            signature.check_row_shape(name, shape).map_err(|error| {
                let message = format!(
                    "the shape {shape:?} does not fit: {error:#}; correct it, or leave it out"
                );
                ErrorCode::ObservationShape.with(message)
            })?;
            shapes.push((name.clone(), shape.clone()));
        }
        Ok(shapes)
    }

    pub fn prepare(&self, plan: &Plan) -> Result<Prepared> {
        let mut prepared = Prepared {
            plan: plan.clone(),
            graph: None,
            encoded: None,
            batch_size: plan.batch_size,
            ns: 0,
        };
        let Some(Graph { model, signature }) = self.graph() else { return Ok(prepared) };
        let batch_size =
            *prepared.batch_size.get_or_insert(signature.batch.only_size().unwrap_or(1));
        let row_shapes = self.row_shapes(signature, plan)?;
        let (graph, ns) = timed(|| {
            let graph = signature.prepare(model, batch_size, &row_shapes, plan.all_outputs)?;
            prepared.encoded = Some(graph.encode());
            anyhow::Ok(graph)
        });
        Ok(Prepared { graph: Some(graph?), ns: self.read_ns + ns, ..prepared })
    }
}
