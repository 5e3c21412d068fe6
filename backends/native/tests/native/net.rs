//! Builds a graph, and beside it works out every value in `f64` from the operator's definition.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use rldb_onnx::Dim;
use rldb_onnx::build::{Builder, Value};
use rldb_tensor::{DataType, Tensor};

pub type Attributes<'a> = &'a [(&'a str, Value)];

pub fn ints(values: &[usize]) -> Value {
    Value::Ints(values.iter().map(|&value| value as i64).collect())
}

/// A value of the graph, and what it should hold.
#[derive(Debug, Clone)]
pub struct Array {
    pub name: String,
    pub data_type: DataType,
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

impl Array {
    /// Reads with broadcasting.
    pub fn at(&self, index: &[usize]) -> f64 {
        let own = self.shape.iter().zip(&index[index.len() - self.shape.len()..]);
        self.values
            [own.fold(0, |flat, (&length, &at)| flat * length + if length == 1 { 0 } else { at })]
    }

    /// The values along one axis, through `index`.
    pub fn line(&self, index: &[usize], axis: usize) -> Vec<f64> {
        let mut index = index.to_vec();
        let value = |at| {
            index[axis] = at;
            self.at(&index)
        };
        (0..self.shape[axis]).map(value).collect()
    }

    pub fn typed(self, data_type: DataType) -> Array {
        Array { data_type, ..self }
    }
}

/// Every index of a shape, in row-major order.
pub fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    let extend = |all: Vec<Vec<usize>>, &length: &usize| {
        all.iter()
            .flat_map(|index| (0..length).map(move |at| [index, &[at][..]].concat()))
            .collect()
    };
    shape.iter().fold(vec![Vec::new()], extend)
}

/// A model, its inputs, and the outputs that they should give.
pub struct Case {
    pub graph: Vec<u8>,
    pub inputs: Vec<Tensor>,
    pub expected: Vec<Array>,
}

pub struct Net {
    pub builder: Builder,
    pub random: Pcg64,
    inputs: Vec<Tensor>,
}

fn fixed(shape: &[usize]) -> Vec<Dim> {
    shape.iter().copied().map(Dim::Fixed).collect()
}

fn array(name: String, tensor: &Tensor) -> Array {
    let (data_type, shape) = (tensor.data_type(), tensor.shape().to_vec());
    Array { name, data_type, shape, values: tensor.to_f64() }
}

pub fn tensor(data_type: DataType, shape: &[usize], values: &[f64]) -> Tensor {
    Tensor::from_f64(data_type, shape, values.iter().copied()).unwrap()
}

pub fn floats(shape: &[usize], values: &[f64]) -> Tensor {
    tensor(DataType::F32, shape, values)
}

impl Net {
    pub fn new(seed: u64) -> Net {
        Net::at_opset(17, seed)
    }

    pub fn at_opset(opset: i64, seed: u64) -> Net {
        Net { builder: Builder::new(opset), random: Pcg64::seed_from_u64(seed), inputs: Vec::new() }
    }

    pub fn size(&mut self, low: usize, high: usize) -> usize {
        self.random.random_range(low..=high)
    }

    pub fn uniform(&mut self, data_type: DataType, shape: &[usize], low: f64, high: f64) -> Tensor {
        let values =
            (0..shape.iter().product()).map(|_: usize| self.random.random_range(low..high));
        Tensor::from_f64(data_type, shape, values).unwrap()
    }

    pub fn given(&mut self, tensor: Tensor) -> Array {
        let name = format!("input_{}", self.inputs.len());
        let input =
            array(self.builder.input(&name, tensor.data_type(), fixed(tensor.shape())), &tensor);
        self.inputs.push(tensor);
        input
    }

    pub fn constant(&mut self, tensor: Tensor) -> Array {
        array(self.builder.weight(&tensor), &tensor)
    }

    pub fn list(&mut self, values: &[i64]) -> Array {
        self.constant(Tensor::from_values(&[values.len()], values).unwrap())
    }

    pub fn input(&mut self, shape: &[usize]) -> Array {
        let tensor = self.uniform(DataType::F32, shape, -2.0, 2.0);
        self.given(tensor)
    }

    pub fn between(&mut self, shape: &[usize], low: f64, high: f64) -> Array {
        let tensor = self.uniform(DataType::F32, shape, low, high);
        self.constant(tensor)
    }

    /// Weights that keep a sum of `depth` terms as large as the terms.
    pub fn weights(&mut self, shape: &[usize], depth: usize) -> Array {
        let limit = (3.0 / depth as f64).sqrt();
        self.between(shape, -limit, limit)
    }

    /// Adds a node whose result has its first input's type, and the values that `element` gives.
    pub fn op(
        &mut self,
        op: &str,
        inputs: &[&Array],
        attributes: Attributes<'_>,
        shape: &[usize],
        element: impl Fn(&[usize]) -> f64,
    ) -> Array {
        let names: Vec<&str> = inputs.iter().map(|input| input.name.as_str()).collect();
        Array {
            name: self.builder.op(op, &names, attributes),
            data_type: inputs[0].data_type,
            shape: shape.to_vec(),
            values: indices(shape).iter().map(|index| element(index)).collect(),
        }
    }

    pub fn map(
        &mut self,
        op: &str,
        x: &Array,
        attributes: Attributes<'_>,
        function: impl Fn(f64) -> f64,
    ) -> Array {
        self.op(op, &[x], attributes, &x.shape, |at| function(x.at(at)))
    }

    pub fn zip(
        &mut self,
        op: &str,
        a: &Array,
        b: &Array,
        function: impl Fn(f64, f64) -> f64,
    ) -> Array {
        let shape = rldb_onnx::facts::broadcast_shape(&a.shape, &b.shape).unwrap();
        self.op(op, &[a, b], &[], &shape, |at| function(a.at(at), b.at(at)))
    }

    pub fn cast(&mut self, x: &Array, to: DataType) -> Array {
        let convert = |value| match to {
            // Without hardware for it, `f16::from_f64` misses some values that are close to a tie.
            DataType::F16 => half::f16::from_f32(value as f32).into(),
            _ => tensor(to, &[], &[value]).to_f64()[0],
        };
        self.map("Cast", x, &[("to", Value::Int(to.code().into()))], convert).typed(to)
    }

    pub fn reshape(&mut self, x: &Array, shape: &[usize]) -> Array {
        let wanted = self.list(&Vec::from_iter(shape.iter().map(|&length| length as i64)));
        let name = self.builder.op("Reshape", &[&x.name, &wanted.name], &[]);
        Array { name, shape: shape.to_vec(), ..x.clone() }
    }

    pub fn finish(mut self, outputs: &[&Array]) -> Case {
        for output in outputs {
            self.builder.output(&output.name, output.data_type, fixed(&output.shape));
        }
        let expected = outputs.iter().map(|&output| output.clone()).collect();
        Case { graph: self.builder.encode(), inputs: self.inputs, expected }
    }
}
