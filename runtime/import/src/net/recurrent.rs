//! PyTorch's LSTM and GRU, a step at a time.

use anyhow::{Result, ensure};
use rldb_onnx::Dim;
use rldb_onnx::build::{Builder, Value};
use rldb_tensor::{DataType, Tensor};

use super::{Flow, Net};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    Lstm,
    Gru,
}

/// One layer's weights, as PyTorch stores them.
pub struct RecurrentLayer {
    pub input_weight: Tensor,
    pub hidden_weight: Tensor,
    pub biases: Option<[Tensor; 2]>,
}

impl Cell {
    pub fn operator(self) -> &'static str {
        match self {
            Cell::Lstm => "LSTM",
            Cell::Gru => "GRU",
        }
    }

    pub fn states(self) -> &'static [&'static str] {
        match self {
            Cell::Lstm => &["hidden", "cell"],
            Cell::Gru => &["hidden"],
        }
    }

    /// Where PyTorch keeps each of ONNX's gates. ONNX has input, output, forget, cell, and update,
    /// reset, new. PyTorch has input, forget, cell, output, and reset, update, new.
    fn gates(self) -> &'static [usize] {
        match self {
            Cell::Lstm => &[0, 3, 1, 2],
            Cell::Gru => &[1, 0, 2],
        }
    }
}

impl RecurrentLayer {
    pub fn size(&self) -> usize {
        self.hidden_weight.shape().last().copied().unwrap_or(0)
    }

    /// Only the number of its gates tells one from the other.
    pub fn cell(&self) -> Cell {
        let is_gru = self.hidden_weight.shape().first() == Some(&(3 * self.size()));
        if is_gru { Cell::Gru } else { Cell::Lstm }
    }

    /// Adds the node. `sequence` is `[steps, batch, width]`, and each of `starts` is
    /// `[1, batch, size]`. The outputs are `NAME/sequence`, which is `[steps, 1, batch, size]`, and
    /// then `NAME/` and each of the cell's states. It returns their names.
    pub fn add_to(
        &self,
        builder: &mut Builder,
        name: &str,
        (sequence, width): (&str, usize),
        starts: &[String],
    ) -> Result<Vec<String>> {
        let (cell, size) = (self.cell(), self.size());
        let reordered = |tensor: &Tensor, row: &[usize]| {
            let expected = [&[cell.gates().len() * size], row].concat();
            ensure!(
                tensor.shape() == expected,
                "a recurrent layer's weights are {:?}, not {expected:?}",
                tensor.shape()
            );
            let rows = cell.gates().iter().flat_map(|gate| gate * size..(gate + 1) * size);
            tensor.take(0, &Vec::from_iter(rows))?.reshaped(&[&[1], &expected[..]].concat())
        };
        let input = builder.weight(&reordered(&self.input_weight, &[width])?);
        let hidden = builder.weight(&reordered(&self.hidden_weight, &[size])?);
        let biases = match &self.biases {
            Some([first, second]) => builder
                .weight(&Tensor::concat(&[&reordered(first, &[])?, &reordered(second, &[])?], 1)?),
            None => String::new(),
        };
        let mut inputs = vec![sequence, &input, &hidden, &biases, ""];
        inputs.extend(starts.iter().map(String::as_str));
        let parts = ["sequence"].iter().chain(cell.states());
        let outputs: Vec<String> = parts.map(|part| format!("{name}/{part}")).collect();
        let mut with = vec![("hidden_size", Value::Int(size as i64))];
        with.extend((cell == Cell::Gru).then_some(("linear_before_reset", Value::Int(1))));
        let names: Vec<&str> = outputs.iter().map(String::as_str).collect();
        builder.node(cell.operator(), &inputs, &names, &with);
        Ok(outputs)
    }
}

impl Net<'_> {
    /// One step. The state is `hidden_in`, and an LSTM's `cell_in`, each `[layers, batch, size]` as
    /// in PyTorch.
    pub fn recurrent(&mut self, flow: &Flow, layers: &[RecurrentLayer]) -> Result<Flow> {
        let (cell, size) = layers.first().map_or((Cell::Lstm, 0), |it| (it.cell(), it.size()));
        ensure!(
            layers.iter().all(|layer| (layer.cell(), layer.size()) == (cell, size)),
            "its recurrent layers differ in kind or size"
        );
        let dims = vec![Dim::Fixed(layers.len()), Dim::Open("batch".to_owned()), Dim::Fixed(size)];
        let declare =
            |state| self.builder.input(&format!("{state}_in"), DataType::F32, dims.clone());
        let wholes: Vec<String> = cell.states().iter().map(declare).collect();
        let as_sequence = self.ints(&[1, -1, flow.width() as i64])?;
        let (mut step, mut width) =
            (self.builder.op("Reshape", &[&flow.name, &as_sequence], &[]), flow.width());
        let mut ends = vec![Vec::new(); wholes.len()];
        for (index, layer) in layers.iter().enumerate() {
            let mut starts = wholes.clone();
            for start in starts.iter_mut().filter(|_| layers.len() > 1) {
                *start = self.slice(start, 0, index, 1)?;
            }
            let name = format!("{}/{index}", cell.operator().to_lowercase());
            let outputs = layer.add_to(&mut self.builder, &name, (&step, width), &starts)?;
            (step, width) = (outputs[1].clone(), size);
            ends.iter_mut().zip(&outputs[1..]).for_each(|(all, end)| all.push(end.clone()));
        }
        let as_rows = self.ints(&[-1, size as i64])?;
        let output =
            Flow { name: self.builder.op("Reshape", &[&step, &as_rows], &[]), shape: vec![size] };
        for (state, ends) in cell.states().iter().zip(ends) {
            let name = format!("{state}_out");
            match &ends.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                [only] => self.builder.rename(only, &name),
                all => self.builder.node("Concat", all, &[&name], &[("axis", Value::Int(0))]),
            }
            self.builder.output(&name, DataType::F32, dims.clone());
        }
        self.built_in("recurrent state as inputs and outputs, zero when an episode starts");
        Ok(output)
    }
}
