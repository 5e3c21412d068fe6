//! Receives models, tries each, and leaves it where the control thread finds it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, bail, ensure};
use rand::SeedableRng;
use rand_pcg::Pcg64;
use rldb_wire::training::{self, Link, ModelQuery, Rejection, sha256};

use crate::actor::{Actor, Seen};
use crate::connection::{Trainer, pause};
use crate::exchange::Exchange;
use crate::interface::Interface;
use crate::{Event, Options};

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
        self.load(model, None).context("the first model was rejected")
    }

    pub fn first(&mut self, timeout: Duration) -> Result<(Model, Actor)> {
        let began = Instant::now();
        while let Some(left) = timeout.checked_sub(began.elapsed()) {
            // The trainer has a moment to answer once the wait is over.
            self.link.set_timeout(self.trainer.options.timeout.min(left.saturating_add(POLL / 4)));
            let Some((model, stated)) = self.poll(left.min(POLL)) else { continue };
            match self.check(&model, &stated, None) {
                Ok(actor) => {
                    self.link.set_timeout(self.trainer.options.timeout);
                    return Ok((model, actor));
                }
                Err(error) => self.reject(&error),
            }
        }
        let (trainer, seconds) = (&self.trainer.options.trainer, timeout.as_secs_f64());
        bail!("no model came from {trainer} within {seconds} s: {}", self.obstacle)
    }

    pub fn spawn(mut self, interface: Interface) -> Result<()> {
        thread::Builder::new().name("rldb-models".to_owned()).spawn(move || {
            while !self.trainer.is_closed() {
                let sent = self.poll(POLL);
                let offered = self.exchange.offer(|| {
                    let sent = sent.filter(|_| !self.trainer.is_closed());
                    sent.map(|(model, stated)| self.check(&model, &stated, Some(&interface)))
                        .transpose()
                });
                offered.unwrap_or_else(|error| self.reject(&error));
                let late = self.exchange.take_late_rejections(|event| self.trainer.say(event));
                for (version, error) in late {
                    self.report(version, &error);
                }
            }
        })?;
        Ok(())
    }

    /// A new model, and the hash that is stated for it.
    fn poll(&mut self, wait: Duration) -> Option<(Model, String)> {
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
        (self.last_sent.version, self.last_sent.sha256) = (version, stated.clone());
        Some((Model { version, onnx: onnx.into() }, stated))
    }

    fn check(&self, model: &Model, stated: &str, first: Option<&Interface>) -> Result<Actor> {
        let is_whole = sha256(&model.onnx) == stated;
        ensure!(is_whole, "it was damaged on its way, for its SHA-256 is not as stated");
        self.load(model, first)
    }

    /// The model that was sent last.
    fn reject(&mut self, error: &Error) {
        self.exchange.rejected.fetch_add(1, Ordering::Relaxed);
        let event = self.report(self.last_sent.version, error);
        self.trainer.say(event);
    }

    /// Tells the trainer, and returns the event for the agent's own program.
    fn report(&mut self, version: u64, error: &Error) -> Event {
        let reason: String = format!("{error:#}").chars().take(1000).collect();
        let agent = self.trainer.agent.clone();
        self.untold = Some(Rejection { agent, version, reason: reason.clone() });
        // After a failure it is told before the next poll.
        let _ = self.tell();
        let event = Event::ModelRejected { version, reason };
        self.obstacle = event.to_string();
        event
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
            let mut trials = self.exchange.recent();
            if trials.is_empty() {
                let interface = &actor.interface;
                let mask = vec![true; interface.mask_width];
                trials.push_back(Seen { observation: interface.plain_observation(), mask });
            }
            let mut random = Pcg64::seed_from_u64(0);
            trials.iter().try_for_each(|seen| actor.act(seen, &mut random))?;
            actor.reset().map(|()| actor)
        };
        ensure!(model.version <= i64::MAX as u64, "its version is too large");
        catch_unwind(AssertUnwindSafe(load)).unwrap_or_else(|_| bail!("loading it panicked"))
    }
}
