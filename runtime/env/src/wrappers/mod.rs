//! What stands between an environment's observation and the one that a policy was trained on.

mod config;
mod stack;
mod warp;

use anyhow::{Context, Result, ensure};
pub use config::{Atari, Padding, StackAxis, Stacking, Wrapper, Wrappers};

use self::stack::Stack;
use self::warp::Warp;
use crate::{Environments, Order, Slot, Spec};

/// For one environment, by all its stages together.
const MAX_HELD_VALUES: usize = 1 << 25;

/// Where in its episode an observation is.
#[derive(Clone, Copy)]
struct Moment {
    step: u64,
    /// After a reset, or a lost life.
    is_fresh: bool,
}

/// `output` holds what the same stage gave for this environment the last time.
type Stage = Box<dyn FnMut(Moment, &[f64], &mut Vec<f64>)>;

pub struct Wrapped {
    inner: Box<dyn Environments>,
    pub spec: Spec,
    stages: Vec<Stage>,
    lanes: Vec<Lane>,
}

#[derive(Clone)]
struct Lane {
    step: u64,
    /// What goes into each stage. The last one's output is the slot's observation.
    inputs: Vec<Vec<f64>>,
}

impl Wrapped {
    pub fn new(
        inner: Box<dyn Environments>,
        wrappers: &[Wrapper],
        count: usize,
    ) -> Result<Wrapped> {
        let mut spec = inner.spec().clone();
        spec.bare_vectors = spec.vectors();
        let (mut stages, mut held) = (Vec::new(), 0);
        for wrapper in wrappers {
            let made = stage(wrapper, &mut spec);
            stages.push(made.with_context(|| format!("{wrapper} does not fit {}", spec.id))?);
            held += spec.observation_len();
            ensure!(
                held <= MAX_HELD_VALUES,
                "its wrappers would hold more than the limit of 2^25 values"
            );
        }
        let lane = Lane { step: 0, inputs: vec![Vec::new(); stages.len()] };
        Ok(Wrapped { inner, spec, stages, lanes: vec![lane; count] })
    }

    pub fn count(&self) -> usize {
        self.lanes.len()
    }

    /// The observation in `slots[index]` as the environment itself gave it.
    pub fn bare<'a>(&'a self, slots: &'a [Slot], index: usize) -> &'a [f64] {
        self.lanes[index].inputs.first().unwrap_or(&slots[index].observation)
    }

    fn swap_bare(&mut self, slots: &mut [Slot]) {
        for (slot, lane) in slots.iter_mut().zip(&mut self.lanes) {
            std::mem::swap(&mut slot.observation, &mut lane.inputs[0]);
        }
    }
}

impl Environments for Wrapped {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn advance(&mut self, slots: &mut [Slot]) -> Result<()> {
        if self.stages.is_empty() {
            return self.inner.advance(slots);
        }
        self.swap_bare(slots);
        self.inner.advance(slots)?;
        self.swap_bare(slots);
        for (slot, lane) in slots.iter_mut().zip(&mut self.lanes) {
            lane.step = match slot.order {
                Order::Rest => continue,
                Order::Reset { .. } => 0,
                Order::Step => lane.step + 1,
            };
            let moment = Moment { step: lane.step, is_fresh: lane.step == 0 || slot.restarted };
            for (index, stage) in self.stages.iter_mut().enumerate() {
                let (earlier, later) = lane.inputs.split_at_mut(index + 1);
                stage(moment, &earlier[index], later.first_mut().unwrap_or(&mut slot.observation));
            }
        }
        Ok(())
    }
}

/// Changes `spec` to what comes out of the stage.
fn stage(wrapper: &Wrapper, spec: &mut Spec) -> Result<Stage> {
    Ok(match wrapper {
        Wrapper::Warp { height, width } => {
            let mut warp = Warp::new(spec, *height, *width)?;
            Box::new(move |_, frame, output| warp.apply(frame, output))
        }
        Wrapper::Stack(stacking) => {
            let stack = Stack::new(spec, stacking)?;
            Box::new(move |moment, frame, output| stack.push(moment.is_fresh, frame, output))
        }
        Wrapper::TimeFeature { max_steps, is_frozen } => {
            time_feature(spec, *max_steps, *is_frozen)?
        }
        Wrapper::Scale => scale(spec)?,
    })
}

/// Appends the share of the episode that is left, as sb3-contrib's `TimeFeatureWrapper` does.
fn time_feature(spec: &mut Spec, fallback_steps: u64, is_frozen: bool) -> Result<Stage> {
    let max_steps = spec.max_episode_steps.unwrap_or(fallback_steps) as f64;
    let mut parts = spec.observation.iter();
    let index = parts.position(|part| part.key.as_ref().is_none_or(|key| key == "observation"));
    let index = index
        .filter(|&index| spec.observation[index].shape.len() == 1)
        .context("it needs a flat observation, or one under the key 'observation'")?;
    let end: usize = spec.observation[..=index].iter().map(|part| part.element_count()).sum();
    spec.observation[index].shape[0] += 1;
    Ok(Box::new(move |moment, input, output| {
        input.clone_into(output);
        output.insert(end, if is_frozen { 1.0 } else { 1.0 - moment.step as f64 / max_steps });
    }))
}

fn scale(spec: &mut Spec) -> Result<Stage> {
    let mut divisors = Vec::new();
    for part in &mut spec.observation {
        let is_bytes = part.dtype == "uint8";
        divisors.resize(divisors.len() + part.element_count(), if is_bytes { 255.0 } else { 1.0 });
        if is_bytes {
            part.dtype = "float32".to_owned();
        }
    }
    ensure!(divisors.contains(&255.0), "it observes no bytes");
    Ok(Box::new(move |_, input, output| {
        output.clear();
        output.extend(input.iter().zip(&divisors).map(|(value, divisor)| value / divisor));
    }))
}
