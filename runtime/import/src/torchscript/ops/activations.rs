//! The activation functions that are more than one ONNX operator, or have settings.

use anyhow::{Result, ensure};

use super::super::array::Array;
use super::super::strided::Strided;
use super::super::value::Value;
use super::{Call, samples};
use crate::net::{Activation, Flow};

impl Call<'_, '_> {
    pub fn activation(&self, name: &str) -> Result<Option<Array>> {
        let graph = self.graph;
        let activation = match name {
            "relu" => Activation::RELU,
            "relu6" => Activation::Hardtanh { low: 0.0, high: 6.0 },
            "elu" => {
                self.require(self.number(2, 1.0)? == 1.0 && self.number(3, 1.0)? == 1.0)?;
                Activation::Elu { alpha: self.number(1, 1.0)? }
            }
            "celu" => {
                self.require(self.number(1, 1.0)? > 0.0)?;
                Activation::Celu { alpha: self.number(1, 1.0)? }
            }
            "leaky_relu" => Activation::LeakyRelu { slope: self.number(1, 0.01)? },
            "rrelu" => {
                ensure!(!self.flag(3)?, samples(self.path));
                Activation::LeakyRelu {
                    slope: (self.number(1, 0.125)? + self.number(2, 1.0 / 3.0)?) / 2.0,
                }
            }
            "gelu" => {
                Activation::Gelu { by_tanh: self.keyword("approximate") == Value::Text("tanh") }
            }
            "silu" => Activation::Silu,
            "mish" => Activation::Mish,
            "softplus" => Activation::Softplus {
                beta: self.number(1, 1.0)?,
                threshold: self.number(2, 20.0)?,
            },
            "log_sigmoid" => Activation::LogSigmoid,
            "hardtanh" => {
                Activation::Hardtanh { low: self.number(1, -1.0)?, high: self.number(2, 1.0)? }
            }
            "hardsigmoid" => Activation::Hardsigmoid,
            "hardswish" => Activation::Hardswish,
            "softshrink" => Activation::Softshrink { limit: self.number(1, 0.5)? },
            "hardshrink" => Activation::Hardshrink { limit: self.number(1, 0.5)? },
            "threshold" => Activation::Threshold {
                threshold: self.number(1, 0.0)?,
                value: self.number(2, 0.0)?,
            },
            "prelu" => {
                let x = self.floats(0)?;
                let slopes = self.for_channels(&self.floats(1)?, &x.shape)?;
                return graph.elementwise("PRelu", &[&x, &slopes], x.data_type).map(Some);
            }
            "glu" => {
                let x = self.floats(0)?;
                let axis = self.axis(1, -1, x.shape.len())?;
                let half = x.shape[axis] / 2;
                graph.check_size(x.shape[axis], 2 * half)?;
                let part =
                    |start| graph.viewed(&x, &Strided::whole(&x.shape).narrowed(axis, start, half));
                return graph
                    .binary("Mul", &part(0)?, &graph.unary("Sigmoid", &part(half)?)?)
                    .map(Some);
            }
            _ => return Ok(None),
        };
        let given = self.array(0)?;
        self.require(given.data_type.is_float())?;
        let flow = Flow::new(graph.named(&given, &given.layout())?, &[1]);
        let name = graph.net.borrow_mut().activate(&flow, &activation)?.name().to_owned();
        graph.computed(name, given.layout(), &given.shape, given.data_type).map(Some)
    }

    /// One value, or one for each channel, in a shape that broadcasts along the second axis.
    pub fn for_channels(&self, values: &Array, shape: &[usize]) -> Result<Array> {
        if values.len() == 1 {
            return Ok(values.reshaped(&[]));
        }
        self.graph.check_size(shape.get(1).copied().unwrap_or(1), values.len())?;
        let mut own = vec![1; shape.len() - 1];
        own[0] = values.len();
        Ok(values.reshaped(&own))
    }
}
