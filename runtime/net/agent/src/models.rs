//! Receives models, tries each, and leaves it where the control thread finds it.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rand::SeedableRng;
use rand_pcg::Pcg64;
use rldb_wire::training::{self, Link, ModelQuery, Rejection};
use sha2::{Digest, Sha256};

use crate::actor::{Actor, Interface, Seen};
use crate::connection::{Trainer, pause};
use crate::{Event, Options};

/// How many of the last observations a new model is tried on.
const RECENT: usize = 8;
/// After this long with nothing new the trainer says so, which shows that it is still there.
const POLL: Duration = Duration::from_secs(2);

/// A policy as one ONNX file.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Model {
    /// The trainer's are from 1 up. One of your own has 0.
    pub version: u64,
    pub onnx: Vec<u8>,
}

impl Model {
    pub fn new(onnx: Vec<u8>) -> Model {
        Model { version: 0, onnx }
    }

    /// Takes in the weights that the file keeps beside it.
    pub fn read(path: impl AsRef<Path>) -> Result<Model> {
        let graph = rldb_onnx::Model::read(path.as_ref());
        Ok(Model::new(graph.with_context(|| path.as_ref().display().to_string())?.encode()))
    }

    /// Waits for the trainer to publish a model that passes the checks.
    pub fn fetch(options: &Options, timeout: Duration) -> Result<Model> {
        Ok(Receiver::new(Trainer::new(options)?.into()).first(timeout)?.0)
    }
}

/// Between the control thread, which only ever tries the locks, and the receiver's.
#[derive(Default)]
pub struct Exchange {
    slots: Mutex<Slots>,
    recent: Mutex<VecDeque<Seen>>,
    pub rejected: AtomicU64,
}

#[derive(Default)]
struct Slots {
    next: Option<Box<Actor>>,
    /// Unloading can be slow too, so that is left to the receiver. It is empty while `next` is not.
    retired: Option<Box<Actor>>,
}

impl Exchange {
    /// Whether there was a new model, which is now in `actor`.
    pub fn swap(&self, actor: &mut Box<Actor>) -> bool {
        let Ok(mut slots) = self.slots.try_lock() else { return false };
        let Some(mut next) = slots.next.take() else { return false };
        next.follow(actor);
        slots.retired = Some(std::mem::replace(actor, next));
        true
    }

    pub fn remember(&self, seen: &Seen) {
        let Ok(mut recent) = self.recent.try_lock() else { return };
        let oldest = if recent.len() == RECENT { recent.pop_front() } else { None };
        let mut kept = oldest.unwrap_or_default();
        kept.observation.clone_from(&seen.observation);
        kept.mask.clone_from(&seen.mask);
        recent.push_back(kept);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Receiver {
    pub exchange: Arc<Exchange>,
    trainer: Arc<Trainer>,
    link: Link,
    last_sent: ModelQuery,
    untold: Option<Rejection>,
    failures: u32,
    /// Why there is no first model yet.
    obstacle: String,
}

impl Receiver {
    pub fn new(trainer: Arc<Trainer>) -> Receiver {
        Receiver {
            exchange: Arc::default(),
            link: trainer.link(),
            trainer,
            last_sent: ModelQuery::default(),
            untold: None,
            failures: 0,
            obstacle: "it has published none".to_owned(),
        }
    }

    pub fn load_given(&mut self, model: &Model) -> Result<Actor> {
        (self.last_sent.version, self.last_sent.sha256) = (model.version, sha256(&model.onnx));
        self.load(model, None)
    }

    pub fn first(&mut self, timeout: Duration) -> Result<(Model, Actor)> {
        let began = Instant::now();
        while let Some(left) = timeout.checked_sub(began.elapsed()) {
            // The trainer has a moment to answer once the wait is over.
            self.link.set_timeout(self.trainer.options.timeout.min(left.saturating_add(POLL / 4)));
            if let Some(first) = self.next(None, left.min(POLL)) {
                self.link.set_timeout(self.trainer.options.timeout);
                return Ok(first);
            }
        }
        let (trainer, seconds) = (&self.trainer.options.trainer, timeout.as_secs_f64());
        bail!("no model came from {trainer} within {seconds} s: {}", self.obstacle)
    }

    pub fn spawn(mut self, interface: Interface) -> Result<()> {
        thread::Builder::new().name("rldb-models".to_owned()).spawn(move || {
            while !self.trainer.is_closed() {
                let next = self.next(Some(&interface), POLL).map(|(_, actor)| Box::new(actor));
                let mut slots = lock(&self.exchange.slots);
                let unused = (slots.retired.take(), next.and_then(|next| slots.next.replace(next)));
                drop(slots);
                drop(unused);
            }
        })?;
        Ok(())
    }

    fn next(&mut self, first: Option<&Interface>, wait: Duration) -> Option<(Model, Actor)> {
        self.last_sent.wait_ms = wait.as_millis() as u32;
        let answer = self.tell().and_then(|()| self.link.next_model(&self.last_sent));
        if let Err(error) = &answer {
            self.obstacle = format!("{error:#}");
        }
        let Some(answer) = self.trainer.note(answer) else {
            thread::sleep(pause(self.failures).min(wait));
            self.failures = self.failures.saturating_add(1);
            return None;
        };
        self.failures = 0;
        let training::Model { version, sha256: stated, onnx } = answer?;
        let model = Model { version, onnx: onnx.into() };
        let loaded = match sha256(&model.onnx) == stated {
            true => self.load(&model, first),
            false => Err(anyhow!("it was damaged on its way, for its SHA-256 is not as stated")),
        };
        (self.last_sent.version, self.last_sent.sha256) = (version, stated);
        loaded.map_err(|error| self.reject(version, format!("{error:#}"))).ok().map(|a| (model, a))
    }

    fn reject(&mut self, version: u64, reason: String) {
        let reason: String = reason.chars().take(1000).collect();
        let agent = self.trainer.agent.clone();
        self.untold = Some(Rejection { agent, version, reason: reason.clone() });
        // After a failure it is told before the next poll.
        let _ = self.tell();
        let event = Event::ModelRejected { version, reason };
        self.obstacle = event.to_string();
        self.trainer.say(event);
        self.exchange.rejected.fetch_add(1, Ordering::Relaxed);
    }

    fn tell(&mut self) -> Result<()> {
        self.untold.as_ref().map(|rejection| self.link.reject(rejection)).transpose()?;
        self.untold = None;
        Ok(())
    }

    /// The trial also warms the model up, so that its first real step is no slower than the rest.
    fn load(&self, model: &Model, first: Option<&Interface>) -> Result<Actor> {
        let load = || {
            let mut actor = Actor::load(model, &self.trainer.options, first)?;
            let mut trials = lock(&self.exchange.recent).clone();
            if trials.is_empty() {
                let (mut seen, interface) = (Seen::default(), &actor.interface);
                // Zeros would make NaN of a model that scales a vector to unit length.
                let plain = vec![0.5; interface.observation_len()];
                interface.encode(&plain, &mut seen.observation)?;
                seen.mask = vec![true; interface.mask_width];
                trials.push_back(seen);
            }
            let mut random = Pcg64::seed_from_u64(0);
            trials.iter().try_for_each(|seen| actor.act(seen, &mut random))?;
            actor.reset().map(|()| actor)
        };
        ensure!(model.version <= i64::MAX as u64, "its version is too large");
        catch_unwind(AssertUnwindSafe(load)).unwrap_or_else(|_| bail!("loading it panicked"))
    }
}

fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}
