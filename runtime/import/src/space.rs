//! Gym's and Gymnasium's spaces.

use anyhow::{Context, Result, bail, ensure};
use rldb_tensor::{DataType, Tensor};
use serde_json::{Value, json};

use crate::archive::Budget;
use crate::pickle::Object;

/// What a space's elements cost on their way into a graph: indices, values and bounds.
const BYTES_PER_ELEMENT: usize = 16;
const MAX_PARTS: usize = 1000;

#[derive(Debug, Clone)]
pub enum Space {
    /// The bounds have the space's shape.
    Box {
        data_type: DataType,
        low: Tensor,
        high: Tensor,
    },
    Discrete {
        count: usize,
        start: i64,
    },
    MultiDiscrete {
        counts: Vec<usize>,
        starts_at_zero: bool,
    },
    MultiBinary {
        shape: Vec<usize>,
    },
}

/// An observation's spaces by key, in their stored order. One that is no `Dict` has no key.
pub type Parts = Vec<(Option<String>, Space)>;

fn class_of(object: Object<'_>) -> Result<&str> {
    let (module, class) = object.maker().context("a space is damaged; save it again")?;
    let is_gym = module.starts_with("gym.spaces") || module.starts_with("gymnasium.spaces");
    ensure!(is_gym, crate::needs_code(&format!("it has the custom space {module}.{class}")));
    Ok(class)
}

pub fn read_parts(object: Object<'_>, budget: &Budget) -> Result<Parts> {
    if class_of(object)? != "Dict" {
        return Ok(vec![(None, Space::read(object, budget)?)]);
    }
    let entries =
        object.attribute("spaces").and_then(Object::entries).context("a Dict space is damaged")?;
    let part = |(key, space): (&str, _)| {
        budget.spend(key.len() * BYTES_PER_ELEMENT)?;
        Ok((Some(key.to_owned()), Space::read(space, budget)?))
    };
    let parts: Parts = entries.take(MAX_PARTS + 1).map(part).collect::<Result<_>>()?;
    ensure!(
        (1..=MAX_PARTS).contains(&parts.len()),
        "a Dict space must have 1 to {MAX_PARTS} parts"
    );
    Ok(parts)
}

impl Space {
    pub fn read(object: Object<'_>, budget: &Budget) -> Result<Space> {
        let class = class_of(object)?;
        let field = |name| object.attribute(name);
        let start = field("start").and_then(|start| {
            start.array().map(|all| all.to_f64()).or(Some(vec![start.number()?]))
        });
        let start = start.unwrap_or_default();
        budget.spend(start.len().saturating_mul(BYTES_PER_ELEMENT))?;
        let read = || match class {
            "Box" => {
                let (low, high) = (field("low")?.array()?, field("high")?.array()?);
                let data_type = field("dtype")?.data_type()?;
                (low.shape() == high.shape()).then_some(Ok(Space::Box { data_type, low, high }))
            }
            "Discrete" => {
                let start = start.first().map_or(0, |&start| start as i64);
                Some(Ok(Space::Discrete { count: field("n")?.count()?, start }))
            }
            "MultiDiscrete" => {
                let counts =
                    field("nvec")?.array()?.iter_f64().map(|count| count as usize).collect();
                Some(Ok(Space::MultiDiscrete {
                    counts,
                    starts_at_zero: start.iter().all(|&start| start == 0.0),
                }))
            }
            "MultiBinary" => Some(Ok(Space::MultiBinary {
                shape: field("_shape").or(field("shape"))?.counts()?,
            })),
            _ => Some(Err(class)),
        };
        let space = match read() {
            Some(Ok(space)) => space,
            Some(Err(class)) => bail!(
                "a {class} space is not supported here; use Box, Discrete, MultiDiscrete or \
                 MultiBinary"
            ),
            None => bail!("a {class} space is damaged; save it again"),
        };
        let has_empty_part =
            matches!(&space, Space::MultiDiscrete { counts, .. } if counts.contains(&0));
        ensure!(space.width() > 0 && !has_empty_part, "a {class} space is empty");
        budget.spend(space.width().saturating_mul(BYTES_PER_ELEMENT))?;
        Ok(space)
    }

    /// A Box of floats with no bounds.
    pub fn unbounded(shape: &[usize]) -> Result<Space> {
        let bound = |value| Tensor::filled(DataType::F32, shape, value);
        Ok(Space::Box {
            data_type: DataType::F32,
            low: bound(f64::NEG_INFINITY)?,
            high: bound(f64::INFINITY)?,
        })
    }

    pub fn shape(&self) -> Vec<usize> {
        match self {
            Space::Box { low, .. } => low.shape().to_vec(),
            Space::Discrete { .. } => Vec::new(),
            Space::MultiDiscrete { counts, .. } => vec![counts.len()],
            Space::MultiBinary { shape } => shape.clone(),
        }
    }

    /// How many values a network sees of it, or makes for it.
    pub fn width(&self) -> usize {
        match self {
            Space::Discrete { count, .. } => *count,
            Space::MultiDiscrete { counts, .. } => {
                counts.iter().fold(0, |sum, &count| sum.saturating_add(count))
            }
            _ => self.shape().into_iter().fold(1, usize::saturating_mul),
        }
    }

    /// By Stable Baselines3's test.
    pub fn is_image(&self) -> bool {
        let Space::Box { data_type: DataType::U8, low, high } = self else { return false };
        low.shape().len() == 3
            && low.iter_f64().all(|x| x == 0.0)
            && high.iter_f64().all(|x| x == 255.0)
    }

    /// Whatever their element types. Gym writes an open bound as the largest float32, and Gymnasium
    /// as infinity.
    pub fn has_same_values(&self, other: &Space) -> bool {
        let narrow = |bound: f64| (bound as f32).clamp(f32::MIN, f32::MAX);
        let agree = |a: &Tensor, b: &Tensor| a.iter_f64().map(narrow).eq(b.iter_f64().map(narrow));
        match (self, other) {
            (Space::Box { low, high, .. }, Space::Box { low: own_low, high: own_high, .. }) => {
                agree(low, own_low) && agree(high, own_high)
            }
            _ => self.to_json() == other.to_json(),
        }
    }

    pub fn starts_at_zero(&self) -> bool {
        match self {
            Space::Discrete { start, .. } => *start == 0,
            Space::MultiDiscrete { starts_at_zero, .. } => *starts_at_zero,
            _ => true,
        }
    }

    /// A bound that is the same everywhere is one number, and an infinite one is `null`.
    pub fn to_json(&self) -> Value {
        let bound = |tensor: &Tensor| match tensor.to_f64() {
            values if values.iter().all(|&value| value == values[0]) => json!(values[0]),
            values => json!(values),
        };
        match self {
            Space::Box { data_type, low, high } => {
                let shape = low.shape();
                let dtype = data_type.name();
                let (low, high) = (bound(low), bound(high));
                json!({"type": "Box", "shape": shape, "dtype": dtype, "low": low, "high": high})
            }
            Space::Discrete { count, start } => {
                json!({"type": "Discrete", "n": count, "start": start})
            }
            Space::MultiDiscrete { counts, .. } => json!({"type": "MultiDiscrete", "nvec": counts}),
            Space::MultiBinary { shape } => json!({"type": "MultiBinary", "shape": shape}),
        }
    }
}

pub fn parts_to_json(parts: &Parts) -> Value {
    if let [(None, only)] = &parts[..] {
        return only.to_json();
    }
    let spaces: Vec<_> = parts.iter().map(|(key, space)| json!([key, space.to_json()])).collect();
    json!({"type": "Dict", "spaces": spaces})
}
