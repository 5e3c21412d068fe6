//! PyTorch's activation functions, from operators that every supported opset has.

use std::f64::consts::{PI, SQRT_2};

use anyhow::{Result, ensure};
use rldb_onnx::build::Value;
use rldb_tensor::DataType;

use super::{Flow, Net};

#[derive(Debug, Clone, PartialEq)]
pub enum Activation {
    Identity,
    /// An ONNX operator of the same meaning, with no attributes.
    Plain(&'static str),
    LeakyRelu {
        slope: f64,
    },
    /// One slope, or one for each value.
    PRelu {
        slopes: Vec<f64>,
    },
    Elu {
        alpha: f64,
    },
    Celu {
        alpha: f64,
    },
    Gelu {
        by_tanh: bool,
    },
    Geglu,
    Silu,
    Mish,
    Softplus {
        beta: f64,
        threshold: f64,
    },
    LogSigmoid,
    Hardtanh {
        low: f64,
        high: f64,
    },
    Hardsigmoid,
    Hardswish,
    Tanhshrink,
    Softshrink {
        limit: f64,
    },
    Hardshrink {
        limit: f64,
    },
    Threshold {
        threshold: f64,
        value: f64,
    },
}

impl Activation {
    pub const RELU: Activation = Activation::Plain("Relu");
    pub const TANH: Activation = Activation::Plain("Tanh");
    pub const SOFTPLUS: Activation = Activation::Softplus { beta: 1.0, threshold: 20.0 };
}

impl Net<'_> {
    pub fn activate(&mut self, x: &Flow, activation: &Activation) -> Result<Flow> {
        let alpha = |value: f64| [("alpha", Value::Float(value as f32))];
        match *activation {
            Activation::Identity => Ok(x.clone()),
            Activation::Plain(op) => Ok(self.map(op, x, &[], &[])),
            Activation::LeakyRelu { slope } => Ok(self.map("LeakyRelu", x, &[], &alpha(slope))),
            Activation::PRelu { ref slopes } => self.with_values("PRelu", x, slopes),
            Activation::Elu { alpha: value } => Ok(self.map("Elu", x, &[], &alpha(value))),
            Activation::Celu { alpha: value } => {
                let scaled = self.with_scalar("Div", x, value)?;
                let curved = self.map("Elu", &scaled, &[], &[]);
                ensure!(value > 0.0, "CELU needs an alpha above 0");
                self.with_scalar("Mul", &curved, value)
            }
            Activation::Gelu { by_tanh } => self.gelu(x, by_tanh),
            Activation::Geglu => {
                ensure!(
                    x.shape.len() == 1 && x.width().is_multiple_of(2),
                    "GEGLU cannot halve {:?}",
                    x.shape
                );
                let half = x.width() / 2;
                let (values, gates) = (self.columns(x, 0, half)?, self.columns(x, half, half)?);
                let gates = self.gelu(&gates, false)?;
                self.combine("Mul", &values, &gates)
            }
            Activation::Silu => self.with_own("Mul", x, &[Activation::Plain("Sigmoid")]),
            Activation::Mish => self.with_own("Mul", x, &[Activation::SOFTPLUS, Activation::TANH]),
            Activation::Softplus { beta, threshold } => {
                // As in PyTorch, large values pass straight through, where an exponential
                // overflows.
                let scaled = self.with_scalar("Mul", x, beta)?;
                let smooth = self.map("Softplus", &scaled, &[], &[]);
                let smooth = self.with_scalar("Div", &smooth, beta)?;
                self.where_above(&scaled, threshold, x, &smooth.name)
            }
            Activation::LogSigmoid => self.chain(
                x,
                &[Activation::Plain("Neg"), Activation::SOFTPLUS, Activation::Plain("Neg")],
            ),
            Activation::Hardtanh { low, high } => self.clip(x, low, high),
            Activation::Hardsigmoid => Ok(self.map("HardSigmoid", x, &[], &alpha(1.0 / 6.0))),
            Activation::Hardswish => self.with_own("Mul", x, &[Activation::Hardsigmoid]),
            Activation::Tanhshrink => self.with_own("Sub", x, &[Activation::TANH]),
            Activation::Softshrink { limit } => {
                self.with_own("Sub", x, &[Activation::Hardtanh { low: -limit, high: limit }])
            }
            Activation::Hardshrink { limit } => {
                let size = self.map("Abs", x, &[], &[]);
                let kept = self.with_scalar("Greater", &size, limit)?;
                let kept = self.cast(&kept, DataType::F32);
                self.combine("Mul", x, &kept)
            }
            Activation::Threshold { threshold, value } => {
                let value = self.floats(&[], [value])?;
                self.where_above(x, threshold, x, &value)
            }
        }
    }

    fn chain(&mut self, x: &Flow, steps: &[Activation]) -> Result<Flow> {
        steps.iter().try_fold(x.clone(), |flow, step| self.activate(&flow, step))
    }

    /// Combines `x` with a function of itself.
    fn with_own(&mut self, op: &str, x: &Flow, function: &[Activation]) -> Result<Flow> {
        let own = self.chain(x, function)?;
        self.combine(op, x, &own)
    }

    fn where_above(
        &mut self,
        tested: &Flow,
        threshold: f64,
        then: &Flow,
        otherwise: &str,
    ) -> Result<Flow> {
        let is_above = self.with_scalar("Greater", tested, threshold)?;
        Ok(self.map("Where", &is_above, &[&then.name, otherwise], &[]))
    }

    /// Hendrycks and Gimpel (2016), exact or by their tanh formula.
    fn gelu(&mut self, x: &Flow, by_tanh: bool) -> Result<Flow> {
        let curve = if by_tanh {
            let square = self.combine("Mul", x, x)?;
            let cube = self.combine("Mul", &square, x)?;
            let cube = self.with_scalar("Mul", &cube, 0.044_715)?;
            let sum = self.combine("Add", x, &cube)?;
            let sum = self.with_scalar("Mul", &sum, (2.0 / PI).sqrt())?;
            self.map("Tanh", &sum, &[], &[])
        } else {
            let scaled = self.with_scalar("Div", x, SQRT_2)?;
            self.map("Erf", &scaled, &[], &[])
        };
        let share = self.with_scalar("Add", &curve, 1.0)?;
        let doubled = self.combine("Mul", x, &share)?;
        self.with_scalar("Mul", &doubled, 0.5)
    }
}
