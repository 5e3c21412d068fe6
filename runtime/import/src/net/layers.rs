//! Layers that have weights.

use anyhow::{Result, bail, ensure};

use rldb_onnx::build::Value;
use rldb_tensor::{DataType, Tensor};

use super::{Flow, Net};

/// A dense or convolution layer as PyTorch stores it, with outputs on the first axis.
pub struct Linear {
    pub name: String,
    pub weight: Tensor,
    pub bias: Option<Tensor>,
}

impl Linear {
    pub fn outputs(&self) -> usize {
        self.weight.shape()[0]
    }

    /// The layer that gives the means of groups of this one's outputs. A mean of quantiles is
    /// linear, so it costs nothing at run time.
    pub fn averaged(self, groups: usize, group_of: impl Fn(usize) -> usize) -> Result<Linear> {
        let outputs = self.outputs();
        ensure!(
            groups > 0 && outputs.is_multiple_of(groups),
            "'{}' has {outputs} outputs for {groups} actions",
            self.name
        );
        let average = |tensor: &Tensor| {
            let width = tensor.len() / outputs;
            let mut sums = vec![0.0; groups * width];
            tensor
                .iter_f64()
                .enumerate()
                .for_each(|(at, value)| sums[group_of(at / width) * width + at % width] += value);
            let shape = [&[groups], &tensor.shape()[1..]].concat();
            Tensor::from_f64(
                DataType::F32,
                &shape,
                sums.into_iter().map(|sum| sum / (outputs / groups) as f64),
            )
        };
        Ok(Linear {
            weight: average(&self.weight)?,
            bias: self.bias.as_ref().map(average).transpose()?,
            ..self
        })
    }
}

impl Net<'_> {
    fn apply(&mut self, op: &str, flow: &Flow, layer: &Linear, with: &[(&str, Value)]) -> String {
        let weights: Vec<String> = [&layer.weight]
            .into_iter()
            .chain(&layer.bias)
            .map(|w| self.builder.weight(w))
            .collect();
        let output =
            self.map(op, flow, &weights.iter().map(String::as_str).collect::<Vec<_>>(), with);
        // Profiles and errors then use the library's own name for the layer.
        self.builder
            .proto
            .graph
            .nodes
            .last_mut()
            .into_iter()
            .for_each(|node| node.name = layer.name.clone());
        output.name
    }

    pub fn dense(&mut self, flow: &Flow, layer: &Linear) -> Result<Flow> {
        let fits = layer.weight.shape()[1..] == [flow.width()];
        ensure!(
            fits,
            "'{}' is {:?}, and cannot take {} values",
            layer.name,
            layer.weight.shape(),
            flow.width()
        );
        let flat = self.flatten(flow)?;
        Ok(Flow {
            name: self.apply("Gemm", &flat, layer, &[("transB", Value::Int(1))]),
            shape: vec![layer.outputs()],
        })
    }

    /// With no padding.
    pub fn convolution(&mut self, flow: &Flow, layer: &Linear, stride: usize) -> Result<Flow> {
        let (shape, kernel) = match (&flow.shape[..], layer.weight.shape()) {
            (&[channels, height, width], &[filters, taken, rows, columns])
                if taken == channels && rows <= height && columns <= width && stride > 0 =>
            {
                (
                    vec![filters, (height - rows) / stride + 1, (width - columns) / stride + 1],
                    [rows, columns],
                )
            }
            (given, weights) => bail!("'{}' is {weights:?}, and cannot take {given:?}", layer.name),
        };
        let ints = |values: [usize; 2]| Value::Ints(values.map(|value| value as i64).into());
        let with = [("kernel_shape", ints(kernel)), ("strides", ints([stride; 2]))];
        Ok(Flow { name: self.apply("Conv", flow, layer, &with), shape })
    }

    /// Batch normalisation or renormalisation, with its stored mean, variance, scale and bias.
    pub fn batch_norm(
        &mut self,
        flow: &Flow,
        [mean, variance, scale, bias]: &[Tensor; 4],
        epsilon: f64,
    ) -> Result<Flow> {
        ensure!(variance.len() == scale.len(), "a batch normalisation's weights differ in size");
        let factors: Vec<f64> = scale
            .iter_f64()
            .zip(variance.iter_f64())
            .map(|(s, v)| s / (v + epsilon).sqrt())
            .collect();
        let centred = self.with_values("Sub", flow, &mean.to_f64())?;
        let scaled = self.with_values("Mul", &centred, &factors)?;
        self.with_values("Add", &scaled, &bias.to_f64())
    }

    pub fn layer_norm(
        &mut self,
        flow: &Flow,
        scale: &Tensor,
        bias: &Tensor,
        epsilon: f64,
    ) -> Result<Flow> {
        ensure!(
            scale.shape() == flow.shape && bias.shape() == flow.shape,
            "a layer normalisation does not fit {:?}",
            flow.shape
        );
        if self.opset >= 17 {
            let (scale, bias) = (self.builder.weight(scale), self.builder.weight(bias));
            return Ok(self.map(
                "LayerNormalization",
                flow,
                &[&scale, &bias],
                &[("epsilon", Value::Float(epsilon as f32))],
            ));
        }
        let mean = self.reduce("ReduceMean", flow)?;
        let centred = self.combine("Sub", flow, &mean)?;
        let standard = self.divide_by_rms(&centred, epsilon)?;
        let scaled = self.with_values("Mul", &standard, &scale.to_f64())?;
        self.with_values("Add", &scaled, &bias.to_f64())
    }

    /// Divides each row by its root mean square, with `epsilon` under the root.
    pub fn divide_by_rms(&mut self, flow: &Flow, epsilon: f64) -> Result<Flow> {
        let squares = self.combine("Mul", flow, flow)?;
        let mean = self.reduce("ReduceMean", &squares)?;
        let mean = self.with_scalar("Add", &mean, epsilon)?;
        let root = self.map("Sqrt", &mean, &[], &[]);
        self.combine("Div", flow, &root)
    }
}
