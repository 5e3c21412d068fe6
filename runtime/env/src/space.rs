//! What an environment gives and takes.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::robot::RobotSpec;

/// A 4K colour frame has 25 million.
const MAX_OBSERVED_VALUES: usize = 1 << 25;
/// A part with more is taken for a picture.
const MAX_VECTOR_VALUES: usize = 1 << 14;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// What really runs: for a retired id, its successor.
    pub id: String,
    /// One part without a key, or the parts of a `Dict`.
    pub observation: Vec<Part>,
    pub action: Space,
    pub max_episode_steps: Option<u64>,
    /// The simulated time of one step, frame skip included.
    pub step_s: Option<f64>,
    /// How fast its steps are meant to be shown.
    pub frames_per_s: Option<f64>,
    pub has_masks: bool,
    /// Whether an episode is known to terminate only when the robot falls.
    #[serde(default)]
    pub terminates_by_falling: bool,
    /// For a robot task.
    #[serde(default)]
    pub robot: Option<RobotSpec>,
    /// The places in the observation, before any wrapper, that are not part of a picture.
    #[serde(default)]
    pub bare_vectors: Vec<usize>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub key: Option<String>,
    /// NumPy's name for the element type.
    pub dtype: String,
    /// Empty for a `Discrete` space.
    pub shape: Vec<usize>,
}

/// A Box, or whole numbers. `Discrete(n)` has no axes, and runs from its start to `start + n - 1`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Space {
    pub shape: Vec<usize>,
    /// `Discrete`, `MultiDiscrete`, `MultiBinary`, or a Box of integers.
    pub is_discrete: bool,
    /// For each element, its least and greatest value. An infinite one is absent.
    pub low: Vec<Option<f64>>,
    pub high: Vec<Option<f64>>,
}

impl Spec {
    pub fn parse(json: &[u8]) -> Result<Spec> {
        let spec: Spec =
            serde_json::from_slice(json).context("cannot read the environment's description")?;
        // An empty axis must not excuse the others.
        let size =
            |shape: &[usize]| shape.iter().fold(1_usize, |all, &n| all.saturating_mul(n.max(1)));
        let observed =
            spec.observation.iter().fold(0, |all, part| size(&part.shape).saturating_add(all));
        ensure!(
            observed <= MAX_OBSERVED_VALUES,
            "{} observes more than the limit of 2^25 values; shrink its observations with a wrapper",
            spec.id
        );
        let Space { shape, low, high, .. } = &spec.action;
        ensure!(
            low.len() == size(shape) && high.len() == low.len(),
            "the actions of {} are empty, or their bounds do not fit their shape; mend its \
             action_space",
            spec.id
        );
        Ok(spec)
    }

    pub fn observation_len(&self) -> usize {
        self.observation.iter().map(Part::element_count).sum()
    }

    pub(crate) fn vectors(&self) -> Vec<usize> {
        let (mut places, mut start) = (Vec::new(), 0);
        for part in &self.observation {
            let count = part.element_count();
            if part.dtype != "uint8" && count <= MAX_VECTOR_VALUES {
                places.extend(start..start + count);
            }
            start += count;
        }
        places
    }

    /// How finely a step can be split for a delay.
    pub fn physics_steps(&self) -> u64 {
        self.robot.as_ref().map_or(1, |robot| robot.decimation.into())
    }
}

impl Part {
    pub fn element_count(&self) -> usize {
        self.shape.iter().product()
    }
}

impl Space {
    pub fn element_count(&self) -> usize {
        self.low.len()
    }

    pub fn bounds(&self) -> impl Iterator<Item = (f64, f64)> {
        let pairs = self.low.iter().zip(&self.high);
        pairs.map(|(low, high)| (low.unwrap_or(f64::NEG_INFINITY), high.unwrap_or(f64::INFINITY)))
    }
}
