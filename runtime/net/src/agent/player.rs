//! One agent and its environment, on a thread of their own.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result};
use rldb_agent::{Agent, Ending, Status};
use rldb_console::signals;
use rldb_env::{Environments, Order, Slot, Spec, Wrapped};
use rldb_record::{Episode, fill};
use rldb_worker::Setup;

use super::first_model::Fit;
use super::pool::AgentPool;

/// With no rate to keep, an agent lets the trainer catch up once this many episodes wait.
const MOST_AHEAD: u64 = 4;
const LONGEST_CATCHING_UP: Duration = Duration::from_secs(1);
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
/// After a signal, a trainer that is away has this long to come back.
const LAST_CHANCE: Duration = Duration::from_secs(2);

pub struct Assignment {
    pub pool: AgentPool,
    pub fit: Fit,
}

pub enum Report {
    Opened(Box<Spec>),
    Played(Box<Episode>),
    /// It has left its backend and its environment, and waits for its last uploads.
    Finishing,
    Ended {
        agent: String,
        version: u64,
        status: Status,
    },
    Failed(Error),
}

struct AgentLoop<'a> {
    plan: &'a Assignment,
    must_stop: &'a AtomicBool,
    agent: Agent,
    environment: Wrapped,
    slot: [Slot; 1],
    observation: Vec<f64>,
    began: Instant,
    next_step: Instant,
}

/// Reports that its environment is open, and then waits for the plan.
pub fn play(
    index: usize,
    setup: &Setup,
    plan: &OnceLock<Option<Assignment>>,
    must_stop: &AtomicBool,
    reporter: &SyncSender<Report>,
) -> Result<()> {
    let report = |report| drop(reporter.send(report));
    let environment = setup.open(1)?;
    report(Report::Opened(environment.spec().clone().into()));
    let Some(plan) = plan.wait() else { return Ok(()) };
    let mut options = plan.pool.options.clone();
    options.seed = options.seed.wrapping_add(index as u64);
    let agent = Agent::start(&plan.fit.model, &options)?;
    let began = Instant::now();
    let (slot, observation) = Default::default();
    let mut player = AgentLoop {
        plan,
        must_stop,
        agent,
        environment,
        slot,
        observation,
        began,
        next_step: began,
    };
    let mut play_all = || {
        for episode in (index as u64..plan.pool.episodes).step_by(plan.pool.agents) {
            let played = player.episode(episode).with_context(|| format!("episode {episode}"))?;
            let Some(played) = played else { break };
            report(Report::Played(played.into()));
        }
        Ok(())
    };
    // What was played before an error is still worth uploading.
    let played = play_all();
    report(Report::Finishing);
    let (agent, version) = (player.agent.id().to_owned(), player.agent.model_version());
    report(Report::Ended { agent, version, status: finish(player.agent, options.timeout) });
    played
}

fn finish(agent: Agent, timeout: Duration) -> Status {
    let (began, mut hoped) = (Instant::now(), Instant::now());
    while !agent.flush(LONGEST_SLEEP) {
        if !(signals::is_caught() && agent.status().is_stalled) {
            hoped = Instant::now();
        }
        if began.elapsed() >= timeout || hoped.elapsed() >= LAST_CHANCE {
            return agent.close(Duration::ZERO);
        }
    }
    agent.close(timeout)
}

impl AgentLoop<'_> {
    /// Nothing, if it had to stop. The steps so far are then uploaded as a truncated episode.
    fn episode(&mut self, index: u64) -> Result<Option<Episode>> {
        if self.plan.pool.period.is_none() && self.agent.status().waiting >= MOST_AHEAD {
            self.let_trainer_catch_up();
        }
        self.advance(Order::Reset { seed: self.plan.pool.options.seed.wrapping_add(index) })?;
        let mut played = fill!(Episode { env_id: self.plan.fit.env_id.clone(), index });
        let mut is_over = false;
        while !is_over && self.wait_for_step() {
            let [slot] = &mut self.slot;
            if slot.restarted {
                self.agent.reset_state()?;
            }
            let mask = Some(&slot.mask[..]).filter(|mask| !mask.is_empty());
            self.agent.act(&self.observation, mask, slot.reward)?.clone_into(&mut slot.action);
            self.advance(Order::Step)?;
            played.reward += self.slot[0].reward;
            played.length += 1;
            is_over = self.slot[0].is_over() || played.length >= self.plan.fit.max_steps;
        }
        let [slot] = &self.slot;
        let ending = if slot.terminated { Ending::Terminated } else { Ending::Truncated };
        played.model_version = Some(self.agent.model_version());
        self.agent.end_episode(&self.observation, slot.reward, ending)?;
        played.success = slot.success;
        played.agent = Some(self.agent.id().to_owned());
        Ok(is_over.then_some(played))
    }

    /// One that is away is not waited for.
    fn let_trainer_catch_up(&self) {
        let began = Instant::now();
        while !self.agent.status().is_stalled && began.elapsed() < LONGEST_CATCHING_UP {
            if self.agent.flush(LONGEST_CATCHING_UP / 100) {
                break;
            }
        }
    }

    fn advance(&mut self, order: Order) -> Result<()> {
        self.slot[0].order = order;
        self.environment.advance(&mut self.slot)?;
        let values = self.plan.fit.observed.iter().map(|&at| self.slot[0].observation[at as usize]);
        self.observation.clear();
        self.observation.extend(values);
        Ok(())
    }

    /// Whether to go on.
    fn wait_for_step(&mut self) -> bool {
        let AgentPool { duration, period, .. } = self.plan.pool;
        loop {
            let now = Instant::now();
            let is_late = duration.is_some_and(|duration| now - self.began >= duration);
            if is_late || signals::is_caught() || self.must_stop.load(Ordering::Relaxed) {
                return false;
            }
            if now >= self.next_step {
                // Steps that were missed are not made up for in a burst.
                self.next_step = (self.next_step + period.unwrap_or_default()).max(now);
                return true;
            }
            thread::sleep((self.next_step - now).min(LONGEST_SLEEP));
        }
    }
}
