//! Reads `activation_fn`: a class of `torch.nn`, or a `functools.partial` of one.

use anyhow::Result;

use crate::needs_code;
use crate::net::Activation;
use crate::pickle::Object;

pub fn read(function: Object<'_>) -> Result<Activation> {
    // A partial's state is its function, its positional arguments and its keywords.
    let partial =
        function.maker().filter(|maker| *maker == ("functools", "partial")).and(function.state());
    let class = partial.map_or(Some(function), |state| state.element(0)).and_then(Object::global);
    let argument = |position: usize, keyword: &str| {
        let state = partial?;
        state.element(1)?.element(position).or_else(|| state.element(2)?.get(keyword))
    };
    let name =
        class.filter(|(module, _)| module.starts_with("torch.nn.modules.")).map(|(_, name)| name);
    name.and_then(|name| standard(name, argument)).ok_or_else(|| {
        let name =
            class.map_or("a function".to_owned(), |(module, name)| format!("{module}.{name}"));
        needs_code(&format!("its activation is {name}")).into()
    })
}

/// With PyTorch's defaults. An argument that is not a number gives `None`.
fn standard<'a>(
    name: &str,
    argument: impl Fn(usize, &str) -> Option<Object<'a>>,
) -> Option<Activation> {
    let number = |position, keyword, default| {
        argument(position, keyword).map_or(Some(default), Object::number)
    };
    Some(match name {
        "Identity" => Activation::Identity,
        "ReLU" => Activation::RELU,
        "Tanh" => Activation::TANH,
        "Sigmoid" => Activation::Plain("Sigmoid"),
        "SELU" => Activation::Plain("Selu"),
        "Softsign" => Activation::Plain("Softsign"),
        "LeakyReLU" => Activation::LeakyRelu { slope: number(0, "negative_slope", 0.01)? },
        // Outside training it takes the middle of its range of slopes.
        "RReLU" => Activation::LeakyRelu {
            slope: (number(0, "lower", 1.0 / 8.0)? + number(1, "upper", 1.0 / 3.0)?) / 2.0,
        },
        // Each layer's slopes are among the weights.
        "PReLU" => Activation::PRelu { slopes: Vec::new() },
        "ELU" => Activation::Elu { alpha: number(0, "alpha", 1.0)? },
        "CELU" => Activation::Celu { alpha: number(0, "alpha", 1.0)? },
        "GELU" => Activation::Gelu {
            by_tanh: argument(0, "approximate").map_or(Some("none"), Object::text)? == "tanh",
        },
        "SiLU" => Activation::Silu,
        "Mish" => Activation::Mish,
        "Softplus" => Activation::Softplus {
            beta: number(0, "beta", 1.0)?,
            threshold: number(1, "threshold", 20.0)?,
        },
        "LogSigmoid" => Activation::LogSigmoid,
        "Hardtanh" => Activation::Hardtanh {
            low: number(0, "min_val", -1.0)?,
            high: number(1, "max_val", 1.0)?,
        },
        "ReLU6" => Activation::Hardtanh { low: 0.0, high: 6.0 },
        "Hardsigmoid" => Activation::Hardsigmoid,
        "Hardswish" => Activation::Hardswish,
        "Tanhshrink" => Activation::Tanhshrink,
        "Softshrink" => Activation::Softshrink { limit: number(0, "lambd", 0.5)? },
        "Hardshrink" => Activation::Hardshrink { limit: number(0, "lambd", 0.5)? },
        "Threshold" => Activation::Threshold {
            threshold: argument(0, "threshold")?.number()?,
            value: argument(1, "value")?.number()?,
        },
        _ => return None,
    })
}
