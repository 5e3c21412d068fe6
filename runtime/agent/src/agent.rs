use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rand_pcg::Pcg64;

use crate::actor::{Actor, Seen};
use crate::bounds::OutOfBounds;
use crate::connection::Trainer;
use crate::exchange::Exchange;
use crate::models::Receiver;
use crate::recorder::Piece;
use crate::uploads::Uploads;
use crate::{Model, Options, Status};

/// Why an episode ended, in Gymnasium's words.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The task was over, so nothing more could have been earned.
    Terminated,
    /// It was cut off, as by a time limit.
    Truncated,
}

/// A policy that acts here, and its link to a trainer.
///
/// A new model takes over between two steps. A recurrent one waits for the next episode or
/// [`reset_state`](Agent::reset_state), because one model's state means nothing to another.
///
/// Dropping the agent gives up the trajectories that still wait; [`close`](Agent::close) sends them.
pub struct Agent {
    actor: Box<Actor>,
    /// The model that acted before, which takes over again if `actor` leaves its bounds.
    former: Option<Box<Actor>>,
    piece: Piece,
    seen: Seen,
    random: Pcg64,
    swaps: u64,
    exchange: Arc<Exchange>,
    uploads: Uploads,
    trainer: Arc<Trainer>,
}

impl Agent {
    /// Starts on `model`, whether or not the trainer is there yet.
    pub fn start(model: &Model, options: &Options) -> Result<Agent> {
        let trainer = Arc::new(Trainer::new(options)?);
        let mut receiver = Receiver::new(trainer.clone());
        Agent::new(receiver.load_given(model)?, receiver, trainer)
    }

    /// Starts on the trainer's model, and waits up to `timeout` for one that passes the checks.
    pub fn connect(options: &Options, timeout: Duration) -> Result<Agent> {
        let trainer = Arc::new(Trainer::new(options)?);
        let mut receiver = Receiver::new(trainer.clone());
        Agent::new(receiver.first(timeout)?.1, receiver, trainer)
    }

    fn new(actor: Actor, receiver: Receiver, trainer: Arc<Trainer>) -> Result<Agent> {
        let exchange = receiver.exchange.clone();
        let uploads = Uploads::start(trainer.clone(), actor.interface.clone())?;
        receiver.spawn(actor.interface.clone())?;
        let (former, piece, seen, swaps) = Default::default();
        let random = Pcg64::seed_from_u64(trainer.options.seed);
        let actor = actor.into();
        Ok(Agent { actor, former, piece, seen, random, swaps, exchange, uploads, trainer })
    }

    /// The action for an observation, flat. A discrete one is whole numbers.
    ///
    /// - `observation` is flat, with the model's observation inputs end to end in their order.
    ///   An input of whole numbers takes only those that its type holds.
    /// - `mask` has a flag for each discrete choice, true where it is allowed.
    /// - `reward` is what the last action earned. An episode's first is ignored.
    ///
    /// A model whose action leaves its bounds is rejected, and the one before it acts instead.
    /// Where there is none, this fails, as it does rather than give NaN or an action that the mask
    /// forbids. That step is then not recorded; end the episode.
    pub fn act<T: Copy + Into<f64>>(
        &mut self,
        observation: &[T],
        mask: Option<&[bool]>,
        reward: f64,
    ) -> Result<&[f64]> {
        self.observe(observation, reward)?;
        let width = self.actor.interface.mask_width;
        self.seen.mask.clear();
        self.seen.mask.extend(mask.unwrap_or_default());
        let flags = mask.map_or(width, <[bool]>::len);
        ensure!(flags == width, "the mask has {flags} flags, and the model can use {width}");
        self.seen.mask.resize(width, true);

        let is_fresh = self.step()?;
        self.exchange.remember(&self.seen);

        if self.piece.steps > 0 {
            self.piece.add_reward(reward);
            if self.piece.data_bytes() >= self.trainer.options.piece_bytes {
                self.uploads.push(self.piece.finish(&self.seen.observation, None));
            }
        }
        self.piece.add_step(&self.seen, &self.actor, is_fresh);
        Ok(&self.actor.action)
    }

    /// Acts on the newest model that keeps its bounds. Returns whether its state was fresh.
    fn step(&mut self) -> Result<bool> {
        let mut is_fresh = self.actor.is_fresh();
        let mut is_new = (is_fresh || !self.actor.interface.is_recurrent)
            && self.exchange.swap(&mut self.actor, &mut self.former);
        let mut acted = self.actor.act(&self.seen, &mut self.random);
        if let Some(former) = self.former.as_mut().filter(|former| !former.is_rejected)
            && acted.as_ref().is_err_and(|error| error.is::<OutOfBounds>())
        {
            // The rejected one stays in `former`, since unloading it here could take long.
            std::mem::swap(&mut self.actor, former);
            former.is_rejected = true;
            is_new = false;
            acted.unwrap_or_else(|error| self.exchange.reject_late(former.version, error));
            if self.actor.interface.is_recurrent {
                self.actor.reset()?;
                is_fresh = true;
            } else {
                self.actor.follow(former);
            }
            acted = self.actor.act(&self.seen, &mut self.random);
        }
        self.swaps += u64::from(is_new);
        acted.with_context(|| format!("model {} cannot act", self.actor.version))?;
        Ok(is_fresh)
    }

    /// Takes what the last action led to and earned, queues the trajectory, and clears recurrent
    /// state. Like `act`, it never waits.
    ///
    /// The episode is over even if this fails. Its trajectory then counts as dropped.
    pub fn end_episode<T: Copy + Into<f64>>(
        &mut self,
        observation: &[T],
        reward: f64,
        ending: Ending,
    ) -> Result<()> {
        let observed = self.observe(observation, reward);
        if self.piece.steps > 0 {
            self.piece.add_reward(reward);
            let piece = self.piece.finish(&self.seen.observation, Some(ending));
            if observed.is_ok() { self.uploads.push(piece) } else { self.uploads.skip() }
        }
        observed.and(self.reset_state())
    }

    fn observe<T: Copy + Into<f64>>(&mut self, observation: &[T], reward: f64) -> Result<()> {
        ensure!(reward.is_finite() || self.piece.steps == 0, "the reward is {reward}");
        self.actor.interface.encode(observation, &mut self.seen.observation)
    }

    /// Clears recurrent state within an episode, as when a life is lost.
    pub fn reset_state(&mut self) -> Result<()> {
        self.actor.reset()
    }

    /// Of the model that gave the last action, or before any, of the first.
    pub fn model_version(&self) -> u64 {
        self.actor.version
    }

    /// How many values an observation has.
    pub fn observation_len(&self) -> usize {
        self.actor.interface.observation_len()
    }

    /// What the names of this agent's trajectories begin with. Each start draws a new one.
    pub fn id(&self) -> &str {
        &self.trainer.agent
    }

    pub fn status(&self) -> Status {
        let rejected_models = self.exchange.rejected.load(Ordering::Relaxed);
        Status { swaps: self.swaps, rejected_models, ..self.uploads.status() }
    }

    /// Waits until no trajectory is waiting, and says whether that came within `timeout`.
    pub fn flush(&self, timeout: Duration) -> bool {
        self.uploads.flush(timeout)
    }

    /// Flushes, and ends the agent. An episode that has not been ended is not uploaded.
    ///
    /// It also waits, within `timeout`, for a model that is being loaded: a backend can crash if
    /// the process exits under it.
    pub fn close(self, timeout: Duration) -> Status {
        let began = Instant::now();
        self.flush(timeout);
        self.trainer.close();
        self.exchange.take_late_rejections(|event| self.trainer.say(event));
        self.exchange.clear(timeout.saturating_sub(began.elapsed()));
        self.status()
    }
}
