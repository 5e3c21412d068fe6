//! Operators along axes. The axes are moved to the end, so that the graph works on flat rows.

use anyhow::Result;
use rldb_onnx::build::Value as Attribute;
use rldb_tensor::DataType;

use super::super::array::{Array, Data};
use super::super::value::Value;
use super::Call;

/// A tensor with some of its axes moved to the end.
struct Rows {
    values: Array,
    /// Where each of its axes was.
    order: Vec<usize>,
    /// The number of elements along the moved axes.
    width: usize,
    /// The shape of a result that has one value for each row.
    reduced: Vec<usize>,
}

impl Call<'_, '_> {
    /// The argument `at` has the axes, or none for all, and `keep_at` whether they are kept.
    fn rows(&self, array: &Array, at: usize, keep_at: usize) -> Result<Rows> {
        let (rank, keeps) = (
            array.shape.len(),
            self.flag(keep_at)? || self.keyword("keepdim") == Value::Bool(true),
        );
        let named = if matches!(self.value(at), Value::Bool(_)) {
            Vec::new()
        } else {
            self.axes(at, rank)?
        };
        if named == [0] {
            self.check_is_no_batch()?;
        }
        let (mut order, mut moved, mut reduced) = (Vec::new(), Vec::new(), Vec::new());
        for axis in 0..rank {
            let is_moved = named.is_empty() || named.contains(&axis);
            if is_moved { &mut moved } else { &mut order }.push(axis);
            reduced.extend(if is_moved { keeps.then_some(1) } else { Some(array.shape[axis]) });
        }
        let width = moved.iter().map(|&axis| array.shape[axis]).product();
        order.extend(moved);
        Ok(Rows { values: self.graph.permuted(array, &order)?, order, width, reduced })
    }

    /// Of each run of `width` values. Sums and means of constants are folded, as a layer with a
    /// normalised weight needs.
    pub fn reduced(
        &self,
        op: &str,
        values: &Array,
        width: usize,
        shape: &[usize],
    ) -> Result<Array> {
        let (graph, floats) = (self.graph, self.graph.floats(values)?);
        if let (Data::Constant(tensor), "ReduceSum" | "ReduceMean") = (&floats.data, op) {
            graph.spend(floats.len() * size_of::<f64>())?;
            let (mut numbers, divisor) =
                (tensor.iter_f64(), if op == "ReduceSum" { 1 } else { width });
            return graph.generated(floats.data_type, shape, &mut |_| {
                numbers.by_ref().take(width).sum::<f64>() / divisor as f64
            });
        }
        graph.along_rows(&floats, width, shape, &|net, rows| net.reduce(op, rows))
    }

    fn best(&self, op: &str, rows: &Rows) -> Result<Array> {
        let along = [("axis", Attribute::Int(1)), ("keepdims", Attribute::Int(0))];
        let values =
            self.graph.named(&self.graph.floats(&rows.values)?, &[-1, rows.width as i64])?;
        self.graph.computed(
            self.graph.op(op, &[&values], &along),
            vec![-1],
            &rows.reduced,
            DataType::I64,
        )
    }

    /// `max` and `min` of one tensor. Along an axis they give the indices too.
    pub fn extremes(&self, name: &str) -> Result<Option<Vec<Array>>> {
        let (op, index_op) = match name {
            "max" | "amax" if self.is_tensor(0) && !self.is_tensor(1) => ("ReduceMax", "ArgMax"),
            "min" | "amin" if self.is_tensor(0) && !self.is_tensor(1) => ("ReduceMin", "ArgMin"),
            _ => return Ok(None),
        };
        let rows = self.rows(&self.array(0)?, 1, 2)?;
        let values = self.reduced(op, &rows.values, rows.width, &rows.reduced)?;
        let mut results = vec![self.graph.cast(&values, rows.values.data_type)?];
        if self.has(1) && !name.starts_with('a') {
            results.push(self.best(index_op, &rows)?);
        }
        Ok(Some(results))
    }

    pub fn reduction(&self, name: &str) -> Result<Option<Array>> {
        let graph = self.graph;
        let reduced =
            |op, values: &Array, rows: &Rows| self.reduced(op, values, rows.width, &rows.reduced);
        let result = match name {
            "argmax" | "argmin" => self.best(
                if name == "argmax" { "ArgMax" } else { "ArgMin" },
                &self.rows(&self.array(0)?, 1, 2)?,
            ),
            "sum" | "mean" => {
                let rows = self.rows(&self.array(0)?, 1, 2)?;
                let result = reduced(
                    if name == "sum" { "ReduceSum" } else { "ReduceMean" },
                    &rows.values,
                    &rows,
                )?;
                if rows.values.data_type.is_float() {
                    Ok(result)
                } else {
                    graph.cast(&result, DataType::I64)
                }
            }
            "any" | "all" => {
                let rows = self.rows(&graph.cast(&self.array(0)?, DataType::Bool)?, 1, 2)?;
                let op = if name == "any" { "ReduceMax" } else { "ReduceMin" };
                graph.cast(&reduced(op, &rows.values, &rows)?, DataType::Bool)
            }
            "var" | "std" => {
                let rows = self.rows(&self.floats(0)?, 1, 3)?;
                let unbiased =
                    self.number(if let Value::Bool(_) = self.value(1) { 1 } else { 2 }, 1.0)?;
                let freedom =
                    rows.width as f64 - self.as_number(self.keyword("correction"), unbiased)?;
                let count = rows.reduced.iter().product();
                let mean = self.reduced("ReduceMean", &rows.values, rows.width, &[count, 1])?;
                let centred =
                    graph.binary("Sub", &rows.values.reshaped(&[count, rows.width]), &mean)?;
                let sum = reduced("ReduceSum", &graph.binary("Mul", &centred, &centred)?, &rows)?;
                let variance = graph.with_scalar("Div", &sum, freedom.max(0.0))?;
                if name == "var" { Ok(variance) } else { graph.unary("Sqrt", &variance) }
            }
            "norm" | "linalg_norm" | "linalg_vector_norm" | "frobenius_norm" => {
                let has_power = usize::from(name != "frobenius_norm");
                let power = if has_power == 1 { self.number(1, 2.0)? } else { 2.0 };
                let rows = self.rows(&self.floats(0)?, 1 + has_power, 2 + has_power)?;
                // With two axes, this one is a norm of matrices.
                let is_of_vectors = rows.order.len() == 1 || self.ints(1 + has_power)?.len() == 1;
                self.require(name != "linalg_norm" || !self.has(1) || is_of_vectors)?;
                self.require([1.0, 2.0, f64::INFINITY].contains(&power))?;
                let x = &rows.values;
                match power {
                    2.0 => graph
                        .unary("Sqrt", &reduced("ReduceSum", &graph.binary("Mul", x, x)?, &rows)?),
                    _ => reduced(
                        if power == 1.0 { "ReduceSum" } else { "ReduceMax" },
                        &graph.unary("Abs", x)?,
                        &rows,
                    ),
                }
            }
            "softmax" | "log_softmax" => {
                self.require(self.has(1) && matches!(self.value(2), Value::None | Value::Int(6)))?;
                let x = self.floats(0)?;
                let Rows { values, order, width, .. } = self.rows(&x, 1, 3)?;
                let op = if name == "softmax" { "Softmax" } else { "LogSoftmax" };
                let along = [("axis", Attribute::Int(1))];
                let result = graph.along_rows(&values, width, &values.shape, &|net, rows| {
                    Ok(net.map(op, rows, &[], &along))
                })?;
                let mut back = order.clone();
                order.iter().enumerate().for_each(|(at, &axis)| back[axis] = at);
                graph.permuted(&result, &back)
            }
            _ => return Ok(None),
        };
        result.map(Some)
    }
}
