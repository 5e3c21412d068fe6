//! The layers of a policy, by their definitions in the ONNX specification.

use std::f64::consts::SQRT_2;

use rldb_onnx::build::Value::{Float, Int, String as Text};
use rldb_tensor::DataType;

use crate::net::{Array, Net, floats, indices, ints};

pub const ACTIVATIONS: [&str; 16] = [
    "Relu",
    "Tanh",
    "Elu",
    "Selu",
    "Celu",
    "LeakyRelu",
    "PRelu",
    "Sigmoid",
    "HardSigmoid",
    "HardSwish",
    "Softplus",
    "Softsign",
    "Erf",
    "Clip",
    "Silu",
    "Abs",
];

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

pub fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

pub fn gelu(x: f64) -> f64 {
    0.5 * x * (1.0 + libm::erf(x / SQRT_2))
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// How a convolution slides. Each list has an entry for each spatial axis, and `pads` has two.
pub struct Sliding {
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    pub pads: Vec<usize>,
    pub groups: usize,
}

impl Sliding {
    pub fn plain(rank: usize, stride: usize, pad: usize) -> Sliding {
        Sliding {
            strides: vec![stride; rank],
            dilations: vec![1; rank],
            pads: vec![pad; 2 * rank],
            groups: 1,
        }
    }

    pub fn result_shape(&self, x: &Array, filters: usize, kernel: &[usize]) -> Vec<usize> {
        let length = |axis: usize| {
            let padded = x.shape[2 + axis] + self.pads[axis] + self.pads[kernel.len() + axis];
            (padded - (kernel[axis] - 1) * self.dilations[axis] - 1) / self.strides[axis] + 1
        };
        [x.shape[0], filters].into_iter().chain((0..kernel.len()).map(length)).collect()
    }

    /// What one tap reads for the result at `at`, unless that is padding.
    pub fn read(&self, x: &Array, at: &[usize], channel: usize, tap: &[usize]) -> Option<f64> {
        let mut index = vec![at[0], channel];
        for (axis, tap) in tap.iter().enumerate() {
            let padded = at[2 + axis] * self.strides[axis] + tap * self.dilations[axis];
            index.push(padded.checked_sub(self.pads[axis]).filter(|&i| i < x.shape[2 + axis])?);
        }
        Some(x.at(&index))
    }

    pub fn sum(&self, x: &Array, weights: &Array, at: &[usize]) -> f64 {
        let first = at[1] / (weights.shape[0] / self.groups) * weights.shape[1];
        let term = |tap: &Vec<usize>| {
            let input = self.read(x, at, first + tap[0], &tap[1..]).unwrap_or(0.0);
            input * weights.at(&[&[at[1]], &tap[..]].concat())
        };
        indices(&weights.shape[1..]).iter().map(term).sum()
    }
}

impl Net {
    pub fn activation(&mut self, op: &str, x: &Array) -> Array {
        let leak = |slope: f64| move |x: f64| if x < 0.0 { slope * x } else { x };
        let elu = |alpha: f64, x: f64| if x < 0.0 { alpha * x.exp_m1() } else { x };
        match op {
            "Relu" => self.map(op, x, &[], |x| if x < 0.0 { 0.0 } else { x }),
            "Tanh" => self.map(op, x, &[], f64::tanh),
            "Elu" => self.map(op, x, &[("alpha", Float(0.75))], |x| elu(0.75, x)),
            "Selu" => {
                self.map(op, x, &[], |x| 1.050_700_987_355_480_5 * elu(1.673_263_242_354_377_2, x))
            }
            "Celu" => self.map(op, x, &[("alpha", Float(2.0))], |x| 2.0 * elu(1.0, x / 2.0)),
            "LeakyRelu" => self.map(op, x, &[("alpha", Float(0.125))], leak(0.125)),
            "PRelu" => {
                let slopes = self.between(&x.shape[x.shape.len() - 1..], 0.1, 0.5);
                self.zip(op, x, &slopes, |x, slope| leak(slope)(x))
            }
            "Sigmoid" => self.map(op, x, &[], sigmoid),
            "HardSigmoid" => self.map(op, x, &[], |x| (0.2 * x + 0.5).clamp(0.0, 1.0)),
            "HardSwish" => self.map(op, x, &[], |x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)),
            "Softplus" => self.map(op, x, &[], softplus),
            "Softsign" => self.map(op, x, &[], |x| x / (1.0 + x.abs())),
            "Erf" => self.map(op, x, &[], libm::erf),
            "Abs" => self.map(op, x, &[], f64::abs),
            "Clip" => {
                let [low, high] = [-0.5, 1.0].map(|bound| self.constant(floats(&[], &[bound])));
                self.op(op, &[x, &low, &high], &[], &x.shape, |at| x.at(at).clamp(-0.5, 1.0))
            }
            "Silu" => {
                let gate = self.activation("Sigmoid", x);
                self.zip("Mul", x, &gate, |x, gate| x * gate)
            }
            _ => panic!("{op} has no definition here"),
        }
    }

    /// `weights` has a row for each output.
    pub fn gemm(&mut self, x: &Array, weights: &Array) -> Array {
        let (depth, columns) = (x.shape[1], weights.shape[0]);
        let bias = self.uniform(x.data_type, &[columns], -0.5, 0.5);
        let bias = self.constant(bias);
        self.op("Gemm", &[x, weights, &bias], &[("transB", Int(1))], &[x.shape[0], columns], |at| {
            dot(&x.values[at[0] * depth..][..depth], &weights.values[at[1] * depth..]) + bias.at(at)
        })
    }

    pub fn dense(&mut self, x: &Array, columns: usize) -> Array {
        let weights = self.weights(&[columns, x.shape[1]], x.shape[1]);
        self.gemm(x, &weights)
    }

    pub fn matmul(&mut self, x: &Array, weights: &Array) -> Array {
        let last = x.shape.len() - 1;
        let shape = [&x.shape[..last], &weights.shape[1..]].concat();
        self.op("MatMul", &[x, weights], &[], &shape, |at| {
            dot(&x.line(at, last), &weights.line(&[0, at[last]], 0))
        })
    }

    pub fn mlp(&mut self, x: &Array, sizes: &[usize], activation: &str) -> Array {
        let mut x = self.dense(x, sizes[0]);
        for &size in &sizes[1..] {
            x = self.activation(activation, &x);
            x = self.dense(&x, size);
        }
        x
    }

    pub fn conv(&mut self, x: &Array, weights: &Array, sliding: &Sliding) -> Array {
        let bias = self.between(&weights.shape[..1], -0.5, 0.5);
        let attributes = [
            ("kernel_shape", ints(&weights.shape[2..])),
            ("strides", ints(&sliding.strides)),
            ("dilations", ints(&sliding.dilations)),
            ("pads", ints(&sliding.pads)),
            ("group", Int(sliding.groups as i64)),
        ];
        let shape = sliding.result_shape(x, weights.shape[0], &weights.shape[2..]);
        self.op("Conv", &[x, weights, &bias], &attributes, &shape, |at| {
            sliding.sum(x, weights, at) + bias.values[at[1]]
        })
    }

    pub fn softmax(&mut self, x: &Array, axis: usize) -> Array {
        self.op("Softmax", &[x], &[("axis", Int(axis as i64))], &x.shape, |at| {
            x.line(at, axis).iter().map(|other| (other - x.at(at)).exp()).sum::<f64>().recip()
        })
    }

    pub fn layer_norm(&mut self, x: &Array) -> Array {
        let last = x.shape.len() - 1;
        let (scale, bias) =
            (self.between(&x.shape[last..], 0.5, 1.5), self.between(&x.shape[last..], -0.5, 0.5));
        self.op(
            "LayerNormalization",
            &[x, &scale, &bias],
            &[("epsilon", Float(0.0625))],
            &x.shape,
            |at| {
                let line = x.line(at, last);
                let mean = line.iter().sum::<f64>() / line.len() as f64;
                let variance =
                    line.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / line.len() as f64;
                (x.at(at) - mean) / (variance + 0.0625).sqrt() * scale.at(at) + bias.at(at)
            },
        )
    }

    pub fn batch_norm(&mut self, x: &Array) -> Array {
        let [scale, bias, mean, variance] =
            [(); 4].map(|()| self.between(&x.shape[1..2], 0.5, 1.5));
        self.op("BatchNormalization", &[x, &scale, &bias, &mean, &variance], &[], &x.shape, |at| {
            let channel = &at[1..2];
            (x.at(at) - mean.at(channel)) / (variance.at(channel) + 1e-5).sqrt() * scale.at(channel)
                + bias.at(channel)
        })
    }

    /// Returns the sequence of hidden states, and then the final states, which start as inputs.
    /// `op` is `LSTM`, `GRU`, or `LinearGRU` for a GRU with `linear_before_reset`.
    pub fn recurrent(&mut self, op: &str, x: &Array, width: usize, direction: &str) -> Vec<Array> {
        let [times, batch, features] = x.shape[..] else { panic!("{:?} is no sequence", x.shape) };
        let (gates, states) = if op == "LSTM" { (4, 2) } else { (3, 1) };
        let directions = if direction == "bidirectional" { 2 } else { 1 };
        let weights =
            [features, width].map(|depth| self.weights(&[directions, gates * width, depth], depth));
        let biases = self.between(&[directions, 2 * gates * width], -0.5, 0.5);
        let mut state: Vec<Array> =
            (0..states).map(|_| self.input(&[directions, batch, width])).collect();
        let mut sequence = vec![0.0; times * directions * batch * width];
        for at in indices(&[directions, batch, times]) {
            let (way, row) = (at[0], at[1]);
            let time = if way == 1 || direction == "reverse" { times - 1 - at[2] } else { at[2] };
            let (input, hidden) = (x.line(&[time, row, 0], 2), state[0].line(&[way, row, 0], 2));
            let part = |side: usize, values: &[f64], gate: usize, unit: usize| {
                dot(values, &weights[side].line(&[way, gate * width + unit, 0], 2))
                    + biases.at(&[way, (side * gates + gate) * width + unit])
            };
            let sum = |gate, unit| part(0, &input, gate, unit) + part(1, &hidden, gate, unit);
            let reset: Vec<f64> =
                (0..width).map(|unit| sigmoid(sum(1, unit)) * hidden[unit]).collect();
            for unit in 0..width {
                let own = (way * batch + row) * width + unit;
                let gate = |gate| sigmoid(sum(gate, unit));
                state[0].values[own] = if op == "LSTM" {
                    state[1].values[own] =
                        gate(2) * state[1].values[own] + gate(0) * sum(3, unit).tanh();
                    gate(1) * state[1].values[own].tanh()
                } else {
                    let recurrence = if op == "GRU" {
                        part(1, &reset, 2, unit)
                    } else {
                        gate(1) * part(1, &hidden, 2, unit)
                    };
                    (1.0 - gate(0)) * (part(0, &input, 2, unit) + recurrence).tanh()
                        + gate(0) * hidden[unit]
                };
                sequence[time * directions * batch * width + own] = state[0].values[own];
            }
        }
        let mut inputs =
            vec![x.name.as_str(), &weights[0].name, &weights[1].name, &biases.name, ""];
        inputs.extend(state.iter().map(|state| state.name.as_str()));
        let mut attributes =
            vec![("hidden_size", Int(width as i64)), ("direction", Text(direction.into()))];
        attributes.extend((op == "LinearGRU").then_some(("linear_before_reset", Int(1))));
        let shape = vec![times, directions, batch, width];
        let sequence =
            Array { name: x.name.clone(), data_type: DataType::F32, shape, values: sequence };
        let renamed =
            |array: &Array| Array { name: format!("{}_out", array.name), ..array.clone() };
        let results: Vec<Array> = std::iter::once(&sequence).chain(&state).map(renamed).collect();
        let names: Vec<&str> = results.iter().map(|result| result.name.as_str()).collect();
        self.builder.node(op.trim_start_matches("Linear"), &inputs, &names, &attributes);
        results
    }
}
