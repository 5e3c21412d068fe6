//! Arithmetic, comparisons and choices, from PyTorch's names to those of ONNX.

use anyhow::Result;
use rldb_tensor::DataType;

use super::super::array::Array;
use super::super::strided::Strided;
use super::super::value::{Value, View};
use super::Call;

/// PyTorch has each of these under the same name in lower case.
const UNARY: &[&str] = &[
    "Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Sqrt", "Exp", "Log", "Sin", "Cos", "Tan",
    "Asin", "Acos", "Atan", "Sinh", "Cosh", "Atanh", "Erf", "Tanh", "Sigmoid", "Selu",
];

const BINARY: &[(&str, &str)] = &[
    ("mul", "Mul"),
    ("multiply", "Mul"),
    ("true_divide", "Div"),
    ("fmod", "Mod"),
    ("pow", "Pow"),
    ("max", "Max"),
    ("maximum", "Max"),
    ("min", "Min"),
    ("minimum", "Min"),
    ("gt", "Greater"),
    ("lt", "Less"),
    ("eq", "Equal"),
    ("logical_and", "And"),
    ("logical_or", "Or"),
    ("logical_xor", "Xor"),
];

/// On integers they work bit by bit, so only bools are taken.
const BITWISE: &[(&str, &str)] = &[
    ("__and__", "And"),
    ("bitwise_and", "And"),
    ("__or__", "Or"),
    ("bitwise_or", "Or"),
    ("__xor__", "Xor"),
    ("bitwise_not", "Not"),
];

impl Call<'_, '_> {
    /// The first two arguments. Where the second was expanded, the graph broadcasts it instead.
    fn pair(&self) -> Result<[Array; 2]> {
        let first = self.array(0)?;
        let second = match self.is_tensor(1).then(|| self.view(1)).transpose()? {
            Some(View { storage, at }) if at.shape == first.shape => {
                let lengths = at.shape.iter().zip(&at.strides);
                let shape = lengths
                    .map(|(&length, &stride)| if stride == 0 { length.min(1) } else { length })
                    .collect();
                self.run.read(&View { storage, at: Strided { shape, ..at } })?
            }
            _ => self.array(1)?,
        };
        Ok([first, second])
    }

    /// Times the keyword of this name, which is 1 unless it is given.
    pub fn scaled(&self, array: Array, keyword: &str) -> Result<Array> {
        match self.keyword(keyword) {
            factor if self.as_number(factor, 1.0)? == 1.0 => Ok(array),
            factor => self.graph.binary("Mul", &array, &self.as_array(factor)?),
        }
    }

    pub fn elementwise(&self, name: &str) -> Result<Option<Array>> {
        let graph = self.graph;
        let among =
            |table: &[(&str, &'static str)]| table.iter().find(|it| it.0 == name).map(|it| it.1);
        if let Some(op) = UNARY.iter().find(|op| op.eq_ignore_ascii_case(name)) {
            return graph.unary(op, &self.array(0)?).map(Some);
        }
        if let Some(op) = among(BITWISE) {
            let a = self.array(0)?;
            let b = if op == "Not" { self.as_array(Value::Bool(true))? } else { self.array(1)? };
            self.require(a.data_type == DataType::Bool && b.data_type == DataType::Bool)?;
            return graph.binary(if op == "Not" { "Xor" } else { op }, &a, &b).map(Some);
        }
        if let Some(op) = among(BINARY) {
            let [mut a, b] = self.pair()?;
            // A power of two numbers is a float, even if both are integers.
            if op == "Pow" && !self.is_tensor(0) && !self.is_tensor(1) {
                a = graph.floats(&a)?;
            }
            let is_square = op == "Pow"
                && b.shape.is_empty()
                && b.number() == Some(2.0)
                && a.data_type.is_float();
            return if is_square { graph.binary("Mul", &a, &a) } else { graph.binary(op, &a, &b) }
                .map(Some);
        }
        let result = match name {
            "add" | "sub" | "rsub" => {
                // With a number, `alpha` is no keyword, and old files spell out its default.
                self.require(self.number(2, 1.0)? == 1.0)?;
                let mut pair = self.pair()?;
                pair.rotate_left(usize::from(name == "rsub"));
                let [a, b] = pair;
                graph.binary(
                    if name == "add" { "Add" } else { "Sub" },
                    &a,
                    &self.scaled(b, "alpha")?,
                )
            }
            "div" | "floordiv" | "floor_divide" | "remainder" => {
                let [a, b] = self.pair()?;
                match (name, self.keyword("rounding_mode")) {
                    ("remainder", _) => graph.remainder(&a, &b),
                    ("div", Value::None) => graph.binary("Div", &a, &b),
                    (_, mode) => graph.quotient(&a, &b, mode != Value::Text("trunc")),
                }
            }
            // ONNX has these only from opset 12 on.
            "ge" | "le" | "ne" => {
                let [a, b] = self.pair()?;
                let same = graph.binary("Equal", &a, &b)?;
                match name {
                    "ne" => graph.unary("Not", &same),
                    _ => graph.binary(
                        "Or",
                        &graph.binary(if name == "ge" { "Greater" } else { "Less" }, &a, &b)?,
                        &same,
                    ),
                }
            }
            "logical_not" => graph.unary("Not", &self.array(0)?),
            "square" => self.array(0).and_then(|x| graph.binary("Mul", &x, &x)),
            "reciprocal" => graph.binary("Div", &graph.scalar(1.0)?, &self.array(0)?),
            "rsqrt" => {
                graph.binary("Div", &graph.scalar(1.0)?, &graph.unary("Sqrt", &self.array(0)?)?)
            }
            "log1p" => graph.unary("Log", &graph.with_scalar("Add", &self.array(0)?, 1.0)?),
            "expm1" => graph.with_scalar("Sub", &graph.unary("Exp", &self.array(0)?)?, 1.0),
            "lerp" => {
                let [start, end] = self.pair()?;
                let way =
                    graph.binary("Mul", &graph.binary("Sub", &end, &start)?, &self.array(2)?)?;
                graph.binary("Add", &start, &way)
            }
            "where" => graph.choice(&self.array(0)?, &self.array(1)?, &self.array(2)?),
            "masked_fill" => {
                let x = self.array(0)?;
                graph.choice(&self.array(1)?, &graph.cast(&self.array(2)?, x.data_type)?, &x)
            }
            "isnan" => {
                self.array(0).and_then(|x| graph.unary("Not", &graph.binary("Equal", &x, &x)?))
            }
            "nan_to_num" => {
                let (x, most) = (self.floats(0)?, f64::from(f32::MAX));
                let is_number = graph.binary("Equal", &x, &x)?;
                let mut x = graph.choice(&is_number, &x, &graph.scalar(self.number(1, 0.0)?)?)?;
                for (at, op, end) in [(2, "Greater", most), (3, "Less", -most)] {
                    x = graph.choice(
                        &graph.with_scalar(op, &x, end)?,
                        &graph.scalar(self.number(at, end)?)?,
                        &x,
                    )?;
                }
                Ok(x)
            }
            "clamp" | "clip" | "clamp_min" => self.clamped(self.value(1), self.value(2)),
            "clamp_max" => self.clamped(Value::None, self.value(1)),
            _ => return Ok(None),
        };
        result.map(Some)
    }
}

impl<'a> Call<'_, 'a> {
    fn clamped(&self, low: Value<'a>, high: Value<'a>) -> Result<Array> {
        let mut x = self.array(0)?;
        if let Some((low, high)) = low.number().zip(high.number()).filter(|(low, high)| low <= high)
            && x.constant().is_none()
            && x.data_type.is_float()
        {
            let bounds = [self.graph.scalar(low)?, self.graph.scalar(high)?];
            return self.graph.elementwise("Clip", &[&x, &bounds[0], &bounds[1]], x.data_type);
        }
        for (op, bound) in [("Max", low), ("Min", high)] {
            if bound != Value::None {
                x = self.graph.binary(op, &x, &self.as_array(bound)?)?;
            }
        }
        Ok(x)
    }
}
