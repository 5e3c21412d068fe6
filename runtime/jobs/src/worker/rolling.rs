//! Closed-loop episodes as a worker runs them. The environments are in the worker too, so that a
//! step crosses no socket but Gymnasium's.

use anyhow::{Context, Result, ensure};
use rldb_engine::Policy;
use rldb_env::{Environments, Setup, Slot, Wrapped};
use rldb_measure::Monotonic;
use rldb_measure::rollout::{BoundPolicy, Controller, Rollout, Schedule};
use rldb_python::Transformer;

use super::protocol::{Attachments, Driver, Reply};

/// How long a worker plays before it reports.
const SLICE_NS: u64 = 20_000_000;

#[derive(Default)]
pub struct Rolling {
    opened: Option<(Wrapped, Setup)>,
    playing: Option<(Rollout, Option<Box<dyn Controller>>)>,
}

impl Rolling {
    pub fn open(&mut self, setup: Setup, count: usize) -> Result<Reply> {
        let (environments, _) = self.opened.insert((setup.open(count)?, setup));
        Ok(Reply::Environments(environments.spec().clone()))
    }

    pub fn begin(
        &mut self,
        schedule: Schedule,
        driver: Driver,
        policy: Option<Policy>,
    ) -> Result<Reply> {
        let (environments, setup) = self.opened.take().context("no environment is open")?;
        let controller: Option<Box<dyn Controller>> = match driver {
            Driver::Nobody => None,
            Driver::Policy(binding) => {
                let session = policy.context("no model is bound")?.into_session();
                Some(Box::new(BoundPolicy::new(session, binding, environments.count())))
            }
            Driver::Transformer { path, target_return } => {
                let python = setup.gymnasium.python.as_deref();
                let timeout_s = setup.gymnasium.timeout_s;
                let count = environments.count();
                let transformer =
                    Transformer::start(python, timeout_s, &path, target_return, count)?;
                check_fit(&transformer, &environments)?;
                Some(Box::new(InD3rlpy(transformer)))
            }
        };
        self.playing = Some((Rollout::new(environments, schedule), controller));
        Ok(Reply::Done { ns: 0 })
    }

    pub fn play(&mut self, end: u64, out: &mut Attachments) -> Result<Reply> {
        let (rollout, controller) = self.playing.as_mut().context("no episodes were begun")?;
        let controller = controller.as_mut().map(|boxed| &mut **boxed as &mut dyn Controller);
        let mut episodes = Vec::new();
        let has_more = rollout.play(controller, end, (&Monotonic, SLICE_NS), &mut episodes)?;
        out.extend(episodes.iter().map(|played| bytemuck::cast_slice(&played.kept).to_vec()));
        Ok(Reply::Played { episodes, steps: std::mem::take(&mut rollout.steps), has_more })
    }
}

fn check_fit(transformer: &Transformer, environments: &Wrapped) -> Result<()> {
    let spec = environments.spec();
    let observed: usize = transformer.observation_shape().iter().product();
    let actions = match spec.action.bounds().next() {
        Some((low, high)) if spec.action.is_discrete => (high - low) as usize + 1,
        _ => spec.action.element_count(),
    };
    ensure!(
        (observed, transformer.is_discrete()) == (spec.observation_len(), spec.action.is_discrete)
            && transformer.action_size() == actions,
        "it observes {observed} values and has {} actions, and {} has {} and {actions}; use the \
         environment that it was trained for",
        transformer.action_size(),
        spec.id,
        spec.observation_len()
    );
    Ok(())
}

struct InD3rlpy(Transformer);

impl Controller for InD3rlpy {
    fn start(&mut self, slot: usize, seed: u64) -> Result<()> {
        self.0.reset(slot, seed)
    }

    fn act(&mut self, slots: &mut [Slot], wanted: &[usize]) -> Result<()> {
        for &index in wanted {
            let slot = &mut slots[index];
            slot.action = self.0.act(index, &slot.observation, slot.reward)?;
        }
        Ok(())
    }
}
