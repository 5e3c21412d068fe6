//! Functions of one `f32`.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use anyhow::Result;

use crate::plan::{Memory, Plan, Sink, Source, Value};
use crate::simd::math::{self, clamp, relu};
use crate::simd::{Kernel, Vector};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Activation {
    Identity,
    Relu,
    Tanh,
    Elu {
        alpha: f32,
    },
    /// `above * x` above zero, and `below * (e^(rate * x) - 1)` below: SELU and CELU.
    ScaledElu {
        above: f32,
        below: f32,
        rate: f32,
    },
    LeakyRelu {
        slope: f32,
    },
    /// Neither bound is NaN.
    Clip {
        low: f32,
        high: f32,
    },
    Sigmoid,
    Silu,
    HardSigmoid {
        slope: f32,
        offset: f32,
    },
    HardSwish,
    Softplus,
    Softsign,
    Mish,
    Erf,
    Gelu,
    GeluByTanh,
    Exp,
    Abs,
    Sqrt,
    Round,
    /// The nearest level, as a float, so that a NaN stays one.
    Quantize {
        scale: f32,
        zero: f32,
        low: f32,
        high: f32,
    },
    /// `(x - zero) * scale`.
    Rescale {
        zero: f32,
        scale: f32,
    },
}

impl Activation {
    /// Reads `from`, or `to` itself if there is none.
    #[inline(never)]
    pub fn apply<V: Vector>(self, from: Option<&[f32]>, to: &mut [f32]) {
        macro_rules! map {
            (|$x:ident| $body:expr) => {
                V::enter(
                    #[inline(always)]
                    move || {
                        for start in (0..to.len()).step_by(V::LANES) {
                            let $x = V::load_up_to(&from.unwrap_or(to)[start..]);
                            $body.store_up_to(&mut to[start..]);
                        }
                    },
                )
            };
        }
        match self {
            Self::Identity => from.into_iter().for_each(|from| to.copy_from_slice(from)),
            Self::Relu => map!(|x| relu(x)),
            Self::Tanh => map!(|x| math::tanh(x)),
            Self::Elu { alpha } => map!(|x| math::elu(x, alpha)),
            Self::ScaledElu { above, below, rate } => map!(|x| {
                math::exp_m1_of_negative(x * V::splat(rate))
                    .mul_add(V::splat(below), relu(x) * V::splat(above))
            }),
            Self::LeakyRelu { slope } => map!(|x| x.if_less(V::splat(0.0), x * V::splat(slope), x)),
            Self::Clip { low, high } => map!(|x| clamp(x, low, high)),
            Self::Sigmoid => map!(|x| math::sigmoid(x)),
            Self::Silu => map!(|x| x * math::sigmoid(x)),
            Self::HardSigmoid { slope, offset } => {
                map!(|x| clamp(x.mul_add(V::splat(slope), V::splat(offset)), 0.0, 1.0));
            }
            Self::HardSwish => {
                map!(|x| x * clamp(x.mul_add(V::splat(1. / 6.), V::splat(0.5)), 0.0, 1.0))
            }
            Self::Softplus => map!(|x| math::softplus(x)),
            Self::Softsign => map!(|x| x / (V::splat(1.0) + x.abs())),
            Self::Mish => map!(|x| x * math::tanh(math::softplus(x))),
            Self::Erf => map!(|x| math::erf(x)),
            Self::Gelu => {
                map!(|x| x * math::erf(x * V::splat(FRAC_1_SQRT_2))
                    .mul_add(V::splat(0.5), V::splat(0.5)));
            }
            // (1 + tanh u) / 2 is the sigmoid of 2 u.
            Self::GeluByTanh => map!(|x| {
                let cubic = x * (x * x).mul_add(V::splat(0.044_715), V::splat(1.0));
                x * math::sigmoid(cubic * V::splat(2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2))
            }),
            Self::Exp => map!(|x| math::exp(x)),
            Self::Abs => map!(|x| x.abs()),
            Self::Sqrt => map!(|x| x.sqrt()),
            Self::Round => map!(|x| x.round()),
            Self::Quantize { scale, zero, low, high } => {
                map!(|x| clamp((x / V::splat(scale)).round() + V::splat(zero), low, high));
            }
            Self::Rescale { zero, scale } => map!(|x| (x - V::splat(zero)) * V::splat(scale)),
        }
    }
}

struct Activate {
    input: Source<f32>,
    output: Sink<f32>,
    activation: Activation,
}

impl Kernel for Activate {
    fn run<V: Vector>(&mut self, memory: &Memory) {
        self.activation.apply::<V>(Some(memory.read(&self.input)), memory.write(&mut self.output));
    }
}

pub fn activate(plan: &mut Plan, value: &Value, activation: Activation) -> Result<Value> {
    if activation == Activation::Identity {
        return Ok(value.clone());
    }
    let mut ports = plan.ports();
    let input = ports.read(value)?;
    let (result, output) = ports.write(value.shape())?;
    ports.finish_kernel(Activate { input, output, activation })?;
    Ok(result)
}
