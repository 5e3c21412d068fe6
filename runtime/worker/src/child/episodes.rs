//! Closed-loop episodes as a worker runs them. The environments are in the worker too, so that a
//! step crosses no socket but Gymnasium's.

use anyhow::{Context, Result, ensure};
use rldb_env::{Environments, Slot, Spec, Wrapped};
use rldb_measure::Monotonic;
use rldb_measure::rollout::{Controller, PolicyController, Rollout};
use rldb_policy::internal::BoundModel;
use rldb_python::Transformer;

use crate::Setup;
use crate::protocol::{ActorSetup, Begin, Progress};

/// How long a worker plays before it reports.
const SLICE_NS: u64 = 20_000_000;

#[derive(Default)]
pub struct Episodes {
    opened: Option<Wrapped>,
    playing: Option<(Rollout, Option<Box<dyn Controller>>)>,
}

impl Episodes {
    pub fn open(&mut self, setup: &Setup, count: usize) -> Result<Spec> {
        Ok(self.opened.insert(setup.open(count)?).spec().clone())
    }

    /// Only a policy needs the `model`.
    pub fn begin(
        &mut self,
        Begin { schedule, actor_setup }: Begin,
        model: Result<BoundModel>,
    ) -> Result<()> {
        let environments = self.opened.take().context("no environment is open")?;
        let count = environments.count();
        let controller: Option<Box<dyn Controller>> = match actor_setup {
            ActorSetup::Nobody => None,
            ActorSetup::Policy(binding) => {
                Some(Box::new(PolicyController::new(model?, binding, count)))
            }
            ActorSetup::Transformer { path, target_return, python, timeout_s } => {
                let transformer =
                    Transformer::start(python.as_deref(), timeout_s, &path, target_return, count)?;
                check_fit(&transformer, &environments)?;
                Some(Box::new(InD3rlpy(transformer)))
            }
        };
        self.playing = Some((Rollout::new(environments, schedule), controller));
        Ok(())
    }

    pub fn play(&mut self, end: u64) -> Result<Progress> {
        let (rollout, controller) = self.playing.as_mut().context("no episodes were begun")?;
        let controller = controller.as_mut().map(|boxed| &mut **boxed as &mut dyn Controller);
        let mut finished = Vec::new();
        let has_more = rollout.play(controller, end, (&Monotonic, SLICE_NS), &mut finished)?;
        Ok(Progress { finished, steps: std::mem::take(&mut rollout.steps), has_more })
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
