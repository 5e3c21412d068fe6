//! LSTM and GRU layers, and their cells.

use anyhow::{Result, bail, ensure};
use rldb_onnx::build::Value as Attribute;
use rldb_tensor::DataType;

use super::super::array::Array;
use super::super::graph::batch_of;
use super::super::strided::Strided;
use super::super::unsupported;
use super::{Call, samples};
use crate::net::RecurrentLayer;

impl Call<'_, '_> {
    pub fn recurrent(&self, name: &str) -> Result<Option<Vec<Array>>> {
        let graph = self.graph;
        let states = match name {
            "lstm" | "lstm_cell" => self.arrays(1)?,
            "gru" | "gru_cell" => vec![self.array(1)?],
            _ => return Ok(None),
        };
        self.require(states.len() == if name.starts_with("lstm") { 2 } else { 1 })?;
        let x = self.floats(0)?;
        if name.ends_with("_cell") {
            let [rows, width] = x.shape[..] else { bail!("a cell cannot take {:?}", x.shape) };
            let mut weights = vec![self.array(2)?, self.array(3)?];
            weights.extend(self.optional(4)?.into_iter().chain(self.optional(5)?));
            return Ok(Some(
                self.steps(&x.reshaped(&[rows, 1, width]), &states, &weights)?.split_off(1),
            ));
        }
        let (weights, layers) = (self.arrays(2)?, self.count(4, 1)?);
        let (each, drops) =
            (if self.flag(3)? { 4 } else { 2 }, self.number(5, 0.0)? > 0.0 && layers > 1);
        ensure!(!(self.flag(6)? && drops), samples(self.path));
        ensure!(
            !self.flag(7)? && layers > 0 && weights.len() == layers * each,
            unsupported(format_args!(
                "has a recurrent layer that runs both ways or has a projection"
            ))
        );
        ensure!(x.shape.len() == 3, "a recurrent layer cannot take {:?}", x.shape);
        let order = if self.flag(8)? { [0, 1, 2] } else { [1, 0, 2] };
        let (mut sequence, mut ends) =
            (graph.permuted(&x, &order)?, vec![Vec::new(); states.len()]);
        for (layer, weights) in weights.chunks(each).enumerate() {
            let mut starts = Vec::new();
            for state in &states {
                ensure!(
                    state.shape.first() == Some(&layers),
                    "{:?} is not the state of {layers} layers",
                    state.shape
                );
                starts.push(graph.viewed(state, &Strided::whole(&state.shape).selected(0, layer))?);
            }
            let mut results = self.steps(&sequence, &starts, weights)?;
            sequence = results.remove(0);
            for (all, end) in ends.iter_mut().zip(results) {
                all.push(end.unsqueezed(0));
            }
        }
        let mut results = vec![graph.permuted(&sequence, &order)?];
        for all in ends {
            results.push(graph.joined(&all, 0)?);
        }
        Ok(Some(results))
    }

    /// One layer, on `[rows, steps, width]` from states of `[rows, size]`. It gives its sequence
    /// and its last states in the same forms.
    fn steps(&self, x: &Array, starts: &[Array], weights: &[Array]) -> Result<Vec<Array>> {
        let graph = self.graph;
        let (&[rows, steps, width], &[_, taken], &[gates, size]) =
            (&x.shape[..], &weights[0].shape[..], &weights[1].shape[..])
        else {
            return Err(self.unknown_form());
        };
        self.require(gates == (2 + starts.len()) * size && weights.len() != 3)?;
        graph.check_size(width, taken)?;
        let swap = |name: &str, order: &[i64]| {
            graph.op("Transpose", &[name], &[("perm", Attribute::Ints(order.to_vec()))])
        };
        let input = match steps {
            1 => graph.named(x, &[1, -1, width as i64])?,
            _ => swap(&graph.named(x, &batch_of(&[steps, width]))?, &[1, 0, 2]),
        };
        let (layout, mut names) = (vec![1, -1, size as i64], Vec::new());
        let is_zero = |start: &Array| {
            start.constant().is_some_and(|it| it.bytes().iter().all(|&byte| byte == 0))
        };
        let starts_from_zero = starts.iter().all(is_zero);
        for start in starts {
            graph.check_size(rows, start.shape.first().copied().unwrap_or(0))?;
            ensure!(start.shape == [rows, size], "{:?} is not a state of size {size}", start.shape);
            if !starts_from_zero {
                names.push(graph.named(&graph.floats(start)?, &layout)?);
            }
        }
        let mut outputs = vec![String::new(); 1 + starts.len()];
        if !graph.is_trial {
            let stored = |at: usize| graph.stored(self.trained(&weights[at])?, &weights[at].shape);
            let biases = if weights.len() == 4 { Some([stored(2)?, stored(3)?]) } else { None };
            let layer =
                RecurrentLayer { input_weight: stored(0)?, hidden_weight: stored(1)?, biases };
            let mut net = graph.net.borrow_mut();
            let name = format!(
                "{}/{}",
                layer.cell().operator().to_lowercase(),
                net.builder().proto.graph.nodes.len()
            );
            outputs = layer.add_to(net.builder(), &name, (&input, width), &names)?;
        }
        let (sequence, own) = match steps {
            1 => (outputs[1].clone(), layout.clone()),
            _ => (swap(&outputs[0], &[2, 0, 1, 3]), batch_of(&[steps, 1, size])),
        };
        let mut results =
            vec![graph.computed(sequence, own, &[rows, steps, size], DataType::F32)?];
        for name in outputs.split_off(1) {
            results.push(graph.computed(name, layout.clone(), &[rows, size], DataType::F32)?);
        }
        Ok(results)
    }
}
