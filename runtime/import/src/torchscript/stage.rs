//! A module that is one stage of a bundle, which states its inputs and wants all that it returns.

use anyhow::{Result, ensure};
use rldb_onnx::{Dim, Port};
use rldb_tensor::DataType;

use super::graph::batch_of;
use super::inputs::{Input, Inputs};
use super::module::Module;
use crate::Imported;

impl Module<'_> {
    /// The graph has a port for each of `given`, and one for each result, in order. All of them have
    /// the very shapes that the module sees.
    pub fn convert_stage(self, given: &[&Port]) -> Result<Imported> {
        let mut inputs = Inputs { all: Vec::new(), has_batch: false, is_dict: false };
        for port in given {
            let is_float = port.data_type == DataType::F32;
            ensure!(
                is_float,
                "TorchScript is read only with float32 inputs, unlike '{}'",
                port.name
            );
            // With no names, they go to the arguments by their order, and none is taken for state.
            inputs.all.push(Input { name: "", shape: port.fixed_shape().unwrap_or_default() });
        }
        ensure!(!given.is_empty(), "TorchScript is read only with some input");
        ensure!(
            self.changed_by(&inputs)?.is_empty(),
            "its TorchScript keeps state in its buffers, which the bundle does not list as feedback"
        );
        let run = self.start(false)?;
        let results = self.forward(&run, &inputs)?;
        let mut returned = vec![results.action];
        for &other in &results.others {
            returned.push(run.read(&run.view(other))?);
        }

        // The interpreter's graph has a batch axis before each tensor's own, and here that is 1.
        let graph = &run.graph;
        let dims = |shape: &[usize]| shape.iter().copied().map(Dim::Fixed).collect();
        for (at, Input { shape, .. }) in inputs.all.iter().enumerate() {
            let (layout, mut net) = (graph.ints(&batch_of(shape))?, graph.net.borrow_mut());
            let port = net.builder().input(&format!("argument/{at}"), DataType::F32, dims(shape));
            net.builder().node("Reshape", &[&port, &layout], &[&format!("input/{at}")], &[]);
        }
        for array in &returned {
            let rows = graph.named(array, &batch_of(&[array.len()]))?;
            let shape = graph.ints(&batch_of(&array.shape)[1..])?;
            let port = graph.op("Reshape", &[&rows, &shape], &[]);
            graph.net.borrow_mut().builder().output(&port, array.data_type, dims(&array.shape));
        }
        run.graph.net.into_inner().finish()
    }
}
