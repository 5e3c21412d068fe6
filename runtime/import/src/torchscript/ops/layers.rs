//! Dense layers, products and normalisation.

use anyhow::{Result, bail, ensure};
use rldb_onnx::build::Value as Attribute;
use rldb_onnx::facts::broadcast_shape;
use rldb_tensor::{DataType, Tensor, all_finite};

use super::super::array::{Array, Data};
use super::super::graph::batch_of;
use super::super::strided::checked_count;
use super::super::unsupported;
use super::super::value::View;
use super::Call;

impl Call<'_, '_> {
    /// A layer's weights, which must be constant, and finite.
    pub fn trained<'t>(&self, weights: &'t Array) -> Result<&'t std::rc::Rc<Tensor>> {
        let (Data::Constant(tensor), true) = (&weights.data, weights.data_type.is_float()) else {
            bail!(unsupported(format_args!("gives {} weights that it computes", self.path)))
        };
        ensure!(!tensor.is_empty(), "a layer's weights are empty");
        if !self.graph.is_trial {
            self.graph.take_steps(tensor.len() / 256)?;
            ensure!(
                all_finite(tensor.data_type(), tensor.bytes()),
                "its weights hold NaN or infinity, so its training diverged; use an earlier checkpoint"
            );
        }
        Ok(tensor)
    }

    /// The names of a layer's input, its weights, and its bias if it has one.
    pub fn apply(
        &self,
        op: &str,
        input: &str,
        weight: &Array,
        bias: Option<&Array>,
        with: &[(&str, Attribute)],
    ) -> Result<String> {
        let weights = self.graph.weight(self.trained(weight)?, &weight.shape)?;
        let Some(bias) = bias else { return Ok(self.graph.op(op, &[input, &weights], with)) };
        self.graph.check_size(bias.len(), weight.shape[0])?;
        let biases = self.graph.weight(self.trained(bias)?, &[bias.len()])?;
        Ok(self.graph.op(op, &[input, &weights, &biases], with))
    }

    pub fn optional(&self, at: usize) -> Result<Option<Array>> {
        self.has(at).then(|| self.array(at)).transpose()
    }

    /// `weight` has the outputs on its first axis, or is a vector.
    fn dense(&self, x: &Array, weight: &Array, bias: Option<Array>) -> Result<Array> {
        let graph = self.graph;
        let (Some((&width, rows)), Some((&taken, outputs @ ([] | [_])))) =
            (x.shape.split_last(), weight.shape.split_last())
        else {
            bail!("{:?} and {:?} cannot be multiplied", x.shape, weight.shape)
        };
        graph.check_size(width, taken)?;
        let (shape, count) = ([rows, outputs].concat(), outputs.iter().product());
        let weight = weight.reshaped(&[count, taken]);
        let fused = bias.as_ref().filter(|bias| {
            weight.constant().and(bias.constant()).is_some() && bias.shape == [count]
        });
        let product = match weight.constant() {
            None => self
                .batched_product(
                    &x.reshaped(&[rows.iter().product(), width]),
                    &graph.permuted(&weight, &[1, 0])?,
                )?
                .reshaped(&shape),
            Some(_) => {
                let input = graph.named(&graph.floats(x)?, &batch_of(&[width]))?;
                let name =
                    self.apply("Gemm", &input, &weight, fused, &[("transB", Attribute::Int(1))])?;
                graph.computed(name, batch_of(&[count]), &shape, DataType::F32)?
            }
        };
        match &bias {
            Some(bias) if fused.is_none() => graph.binary("Add", &product, bias),
            _ => Ok(product),
        }
    }

    /// Each has two axes or more.
    fn batched_product(&self, a: &Array, b: &Array) -> Result<Array> {
        let graph = self.graph;
        let (Some((outer_a, &[rows, inner])), Some((outer_b, &[taken, columns]))) =
            (a.shape.split_last_chunk(), b.shape.split_last_chunk())
        else {
            return Err(self.unknown_form());
        };
        graph.check_size(inner, taken)?;
        let outer = broadcast_shape(outer_a, outer_b)?;
        let matrices = |array: &Array, own: [usize; 2]| {
            graph.named(
                &graph.broadcast(&graph.floats(array)?, &[&outer[..], &own].concat())?,
                &batch_of(&own),
            )
        };
        let name = graph.op(
            "MatMul",
            &[&matrices(a, [rows, inner])?, &matrices(b, [inner, columns])?],
            &[],
        );
        graph.computed(
            name,
            batch_of(&[rows, columns]),
            &[&outer[..], &[rows, columns]].concat(),
            DataType::F32,
        )
    }

    /// Of the arguments `first` and the one after it.
    fn product(&self, first: usize, bias: Option<Array>) -> Result<Array> {
        let (left, right) = (self.view(first)?, self.view(first + 1)?);
        self.require(self.type_of(&left).is_float() && self.type_of(&right).is_float())?;
        let transposed = |view: &View| {
            let order = Vec::from_iter((0..view.at.shape.len()).rev());
            self.run.read(&View { storage: view.storage, at: view.at.with_axes(&order) })
        };
        let a = self.run.read(&left)?;
        match (a.shape.len(), right.at.shape.len()) {
            // With constants on the left, the transposed product is a dense layer.
            (2, 2) if a.constant().is_some() && bias.is_none() => {
                self.graph.permuted(&self.dense(&transposed(&right)?, &a, None)?, &[1, 0])
            }
            (2, 1) if a.constant().is_some() => self.dense(&self.run.read(&right)?, &a, bias),
            (_, ..=2) => self.dense(&a, &transposed(&right)?, bias),
            _ => self
                .require(bias.is_none())
                .and_then(|()| self.batched_product(&a, &self.run.read(&right)?)),
        }
    }

    pub fn layer(&self, name: &str) -> Result<Option<Array>> {
        let graph = self.graph;
        let result = match name {
            "linear" => self.dense(&self.array(0)?, &self.array(1)?, self.optional(2)?),
            "matmul" | "mm" | "bmm" | "mv" | "dot" => self.product(0, None),
            "addmm" => {
                let bias = self.scaled(self.array(0)?, "beta")?;
                match self.as_number(self.keyword("alpha"), 1.0)? {
                    1.0 => self.product(1, Some(bias)),
                    _ => graph.binary("Add", &self.scaled(self.product(1, None)?, "alpha")?, &bias),
                }
            }
            "batch_norm" => {
                ensure!(
                    !self.flag(5)? && self.has(3),
                    unsupported(format_args!("normalises by each batch's own statistics"))
                );
                self.pass_over(6);
                let x = self.floats(0)?;
                let stored = |at: usize| self.for_channels(&self.floats(at)?, &x.shape);
                let deviation = graph.unary(
                    "Sqrt",
                    &graph.with_scalar("Add", &stored(4)?, self.number(7, 1e-5)?)?,
                )?;
                let factors = graph.binary(
                    "Div",
                    &if self.has(1) { stored(1)? } else { graph.scalar(1.0)? },
                    &deviation,
                )?;
                let scaled =
                    graph.binary("Mul", &graph.binary("Sub", &x, &stored(3)?)?, &factors)?;
                if self.has(2) { graph.binary("Add", &scaled, &stored(2)?) } else { Ok(scaled) }
            }
            "layer_norm" | "rms_norm" => self.normalised(name),
            _ => return Ok(None),
        };
        result.map(Some)
    }

    fn normalised(&self, name: &str) -> Result<Array> {
        let (graph, x, last_axes) = (self.graph, self.floats(0)?, self.counts(1)?);
        let width = checked_count(&last_axes)?;
        graph.note_sizes(
            x.shape.last().copied().unwrap_or(1),
            last_axes.last().copied().unwrap_or(1),
        );
        ensure!(
            x.shape.ends_with(&last_axes) && width > 0,
            "{:?} does not end in {last_axes:?}",
            x.shape
        );
        let stored = |at: usize, default: f64| {
            let values = self
                .optional(at)?
                .map_or_else(|| graph.filled(DataType::F32, &[width], default), Ok)?;
            graph.stored(self.trained(&values)?, &[width])
        };
        let scale = stored(2, 1.0)?;
        if name == "layer_norm" {
            self.pass_over(5);
            let (bias, epsilon) = (stored(3, 0.0)?, self.number(4, 1e-5)?);
            return graph.along_rows(&x, width, &x.shape, &|net, rows| {
                net.layer_norm(rows, &scale, &bias, epsilon)
            });
        }
        let rows = x.reshaped(&[x.len() / width, width]);
        let mean = self.reduced(
            "ReduceMean",
            &graph.binary("Mul", &rows, &rows)?,
            width,
            &[x.len() / width, 1],
        )?;
        let root = graph.unary(
            "Sqrt",
            &graph.with_scalar("Add", &mean, self.number(3, f32::EPSILON.into())?)?,
        )?;
        Ok(graph
            .binary("Mul", &graph.binary("Div", &rows, &root)?, &scale.into())?
            .reshaped(&x.shape))
    }
}
