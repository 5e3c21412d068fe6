//! Convolutions and pools.

use anyhow::{Result, ensure};
use rldb_onnx::build::Value as Attribute;
use rldb_tensor::DataType;

use super::super::array::Array;
use super::super::graph::batch_of;
use super::super::strided::checked_count;
use super::super::value::Value;
use super::Call;

impl Call<'_, '_> {
    /// A setting for each axis of a window, given once for all or left out.
    fn for_each_axis(&self, at: usize, default: &[usize]) -> Result<Vec<usize>> {
        match self.counts(at)?[..] {
            [] => Ok(default.to_vec()),
            [all] => Ok(vec![all; default.len()]),
            ref each => self.require(each.len() == default.len()).map(|()| each.to_vec()),
        }
    }

    pub fn window(&self, name: &str) -> Result<Option<Array>> {
        let (op, stride_at) = match name {
            "conv1d" | "conv2d" | "_convolution" | "_convolution_mode" => ("Conv", 3),
            "max_pool1d" | "max_pool2d" => ("MaxPool", 2),
            "avg_pool1d" | "avg_pool2d" => ("AveragePool", 2),
            _ => return Ok(None),
        };
        let (graph, x) = (self.graph, self.floats(0)?);
        let weight = (op == "Conv").then(|| self.array(1)).transpose()?;
        let kernel = match &weight {
            Some(weight) => weight.shape.get(2..).unwrap_or_default().to_vec(),
            None => self.for_each_axis(1, &[0, 0][usize::from(name.ends_with("1d"))..])?,
        };
        let (rank, ones) = (kernel.len(), vec![1; kernel.len()]);
        let strides = self.for_each_axis(stride_at, if op == "Conv" { &ones } else { &kernel })?;
        let dilations =
            if op == "AveragePool" { ones } else { self.for_each_axis(stride_at + 2, &ones)? };
        self.require(
            rank > 0 && ![&kernel, &strides, &dilations].iter().any(|all| all.contains(&0)),
        )?;
        // The batch axis may be left out.
        ensure!(
            (rank + 1..=rank + 2).contains(&x.shape.len()),
            "{} cannot take {:?}",
            self.path,
            x.shape
        );
        let (batch, row) = x.shape.split_at(x.shape.len() - rank - 1);

        let mut pads = match self.value(stride_at + 1) {
            Value::Text(_) => vec![0; 2 * rank],
            _ => self.for_each_axis(stride_at + 1, &vec![0; rank])?.repeat(2),
        };
        let mut result = vec![weight.as_ref().map_or(row[0], |weight| weight.shape[0])];
        for axis in 0..rank {
            let reach = dilations[axis] * (kernel[axis] - 1);
            if self.value(stride_at + 1) == Value::Text("same") {
                (pads[axis], pads[rank + axis]) = (reach / 2, reach - reach / 2);
            }
            let padded = row[axis + 1] + pads[axis] + pads[rank + axis];
            graph.check_size(padded.min(reach + 1), reach + 1)?;
            result.push((padded - reach - 1) / strides[axis] + 1);
        }
        checked_count(&result)?;
        let ints = |values: &[usize]| Attribute::Ints(batch_of(values).split_off(1));
        let mut with = vec![
            ("kernel_shape", ints(&kernel)),
            ("strides", ints(&strides)),
            ("pads", ints(&pads)),
        ];
        with.extend(
            dilations.iter().any(|&step| step > 1).then(|| ("dilations", ints(&dilations))),
        );

        let input = graph.named(&x, &batch_of(row))?;
        let name = if let Some(weight) = &weight {
            // A traced call also says whether it is transposed, and ends with settings of cuDNN.
            let is_traced = name == "_convolution";
            let groups = self.count(if is_traced { 8 } else { 6 }, 1)?;
            self.require(!(is_traced && self.flag(6)?) && weight.shape[0].is_multiple_of(groups))?;
            self.pass_over(7);
            graph.check_size(row[0], weight.shape[1] * groups)?;
            with.push(("group", Attribute::Int(groups as i64)));
            self.apply(op, &input, weight, self.optional(2)?.as_ref(), &with)?
        } else {
            let rounds_up = self.flag(if op == "MaxPool" { 5 } else { 4 })?;
            self.require(!rounds_up)?;
            if op == "AveragePool" {
                with.push(("count_include_pad", Attribute::Int(self.number(5, 1.0)? as i64)));
            }
            graph.op(op, &[&input], &with)
        };
        graph.computed(name, batch_of(&result), &[batch, &result].concat(), DataType::F32).map(Some)
    }
}
