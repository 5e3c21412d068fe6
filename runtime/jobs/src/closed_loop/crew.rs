//! The workers that play episodes together, each with its own copy of the model.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rldb_env::Spec;
use rldb_measure::rollout::{Played, Schedule};
use rldb_onnx::signature::Batch;
use rldb_platform::Scheduling;

use super::binding::bind;
use super::outcome::{Outcome, doubts};
use super::tally::{Goal, Tally};
use super::world::World;
use crate::model_file::{ModelFile, Plan, Prepared};
use crate::output::progress;
use crate::runner::{OUT_OF_TURN, Runner};
use crate::worker::Worker;
use crate::worker::protocol::{Driver, Reply, Request, numbers};
use crate::{Job, children};

#[derive(Clone, Copy)]
pub enum Player<'a> {
    Nobody,
    /// On the backend, and with the options, of `runner`.
    Policy {
        model: &'a ModelFile,
        runner: &'a Runner,
        is_stochastic: bool,
    },
    Transformer {
        path: &'a Path,
        target_return: f64,
    },
}

pub struct Crew {
    /// Behind the wrappers.
    pub spec: Spec,
    /// As the user named it, or else as it names itself.
    pub env_id: String,
    members: Vec<Member>,
    max_steps: u64,
    random_share: f64,
    warnings: Vec<String>,
}

struct Member {
    worker: Worker,
    driver: Driver,
    slots: usize,
}

impl Crew {
    /// Opens no more environments than `most_episodes`.
    pub fn start(
        job: &mut Job,
        world: &World,
        player: Player<'_>,
        most_episodes: u64,
    ) -> Result<Crew> {
        let mut shares = world.shares(most_episodes);
        let (mut runners, mut workers) = (Vec::new(), Vec::new());
        if let Player::Policy { model, runner, .. } = player {
            if model.graph().is_none() {
                shares.fill(1);
            }
            // It may keep one state for all its clients.
            if model.server().is_some() && model.label().is_none() {
                shares.truncate(1);
            }
            job.console.progress(&format!("loading {} for its episodes", model.id.path));
            let prepared = prepare_for(model, runner, shares[0])?;
            for _ in &shares {
                let (usual, console) = (Scheduling::default(), &mut job.console);
                runners.push(runner.copy_prepared(model, &prepared, 1, &usual, console)?);
            }
        } else {
            workers =
                shares.iter().map(|_| Worker::start(world.timeout())).collect::<Result<_>>()?;
        }
        if !world.setup.is_built_in() || matches!(player, Player::Transformer { .. }) {
            children::let_environments_close();
        }
        job.console.progress("opening the environments");
        let all = runners.iter_mut().map(|runner| &mut runner.backend.worker).chain(&mut workers);
        let spec = open_environments(all.collect(), world, &shares)?;

        let (mut warnings, mut random_share) = (Vec::new(), 0.0);
        let driver = match player {
            Player::Nobody => Driver::Nobody,
            Player::Transformer { path, target_return } => {
                Driver::Transformer { path: path.to_owned(), target_return }
            }
            Player::Policy { model, is_stochastic, .. } => {
                runners[0].warnings.clear();
                let (binding, share) = bind(&mut runners[0], model, &spec, is_stochastic)?;
                (warnings, random_share) = (std::mem::take(&mut runners[0].warnings), share);
                Driver::Policy(binding)
            }
        };
        warnings.extend([&world.warnings[..], &spec.warnings].concat());
        let workers = runners.into_iter().map(|runner| runner.backend.worker).chain(workers);
        let member = |(worker, slots)| Member { worker, driver: driver.clone(), slots };
        Ok(Crew {
            members: workers.zip(shares).map(member).collect(),
            env_id: world.name.clone().unwrap_or_else(|| spec.id.clone()),
            max_steps: world.max_steps(spec.max_episode_steps),
            spec,
            random_share,
            warnings,
        })
    }

    pub fn play(
        self,
        job: &mut Job,
        label: &str,
        schedule: Schedule,
        goal: Goal,
    ) -> Result<Outcome> {
        self.play_watching(job, label, schedule, goal, &mut |_, _| Ok(()))
    }

    /// `watch` is given each episode that counts, in order, as soon as it can be.
    pub fn play_watching(
        mut self,
        job: &mut Job,
        label: &str,
        schedule: Schedule,
        goal: Goal,
        watch: &mut dyn FnMut(&mut Job, &mut Played) -> Result<()>,
    ) -> Result<Outcome> {
        let (n_envs, threads) = (self.begin(schedule)?, self.members.len());
        let (began, mut tally, mut steps) = (Instant::now(), Tally::new(goal), 0);
        let mut episodes = Vec::new();
        let mut turns: std::collections::VecDeque<_> = self.members.iter_mut().collect();
        let request = Request::Play { end: tally.end() };
        turns.iter_mut().try_for_each(|member| member.worker.send(&request, &[]))?;
        while let Some(member) = turns.pop_front() {
            let (reply, kept) = member.worker.receive(&request)?;
            let Reply::Played { episodes: finished, steps: taken, has_more } = reply else {
                bail!(OUT_OF_TURN)
            };
            steps += taken;
            for (played, kept) in finished.into_iter().zip(kept) {
                tally.add(Played {
                    kept: numbers(&vec![kept]).map(f64::from_bits).collect(),
                    ..played
                });
            }
            let mut is_broken = false;
            while !is_broken && let Some(mut played) = tally.release() {
                is_broken = played.is_broken;
                watch(job, &mut played)?;
                episodes.push(played);
            }
            // One NaN settles the matter.
            if is_broken || tally.is_complete() {
                break;
            }
            progress::bar(label, tally.share_done(steps), &format!("{steps} steps"));
            if has_more {
                member.worker.send(&Request::Play { end: tally.end() }, &[])?;
                turns.push_back(member);
            }
        }
        progress::step(label);
        let steps_per_s = steps as f64 / began.elapsed().as_secs_f64();
        self.members.iter_mut().for_each(|member| member.worker.hang_up());
        self.warnings.extend(doubts(&episodes, self.max_steps));
        let (terminates_by_falling, warnings) = (self.spec.terminates_by_falling, self.warnings);
        Ok(Outcome { episodes, terminates_by_falling, n_envs, threads, steps_per_s, warnings })
    }

    /// Returns the number of environments.
    fn begin(&mut self, mut schedule: Schedule) -> Result<u64> {
        schedule.lanes = self.members.iter().map(|member| member.slots as u64).sum();
        schedule.max_steps = self.max_steps;
        schedule.random_share = schedule.random_share.max(self.random_share);
        let mut requests = Vec::new();
        for member in &mut self.members {
            let driver = std::mem::replace(&mut member.driver, Driver::Nobody);
            let request = Request::Begin { schedule: schedule.clone(), driver };
            member.worker.send(&request, &[])?;
            requests.push(request);
            schedule.first_lane += member.slots as u64;
        }
        for (member, request) in self.members.iter_mut().zip(&requests) {
            member.worker.receive(request)?;
        }
        Ok(schedule.lanes)
    }
}

/// A built-in backend has no cost for each call to spread over a batch. So it takes one row at a
/// time, as on a robot, and its returns are the same bits whatever `--n-envs` is.
fn prepare_for(model: &ModelFile, runner: &Runner, slots: usize) -> Result<Prepared> {
    let is_free = model.graph().is_some_and(|graph| graph.signature.batch == Batch::Dynamic);
    let gains = runner.backend.id.path.is_some() && !model.couples_rows();
    let single = Plan { row_shapes: runner.plan.row_shapes.clone(), ..Plan::default() };
    let batched = Plan { batch_size: Some(slots), ..single.clone() };
    // A dynamic axis can still have been frozen inside the graph.
    match (is_free && gains).then(|| model.prepare(&batched)) {
        Some(Ok(prepared)) => Ok(prepared),
        _ => model.prepare(&single),
    }
}

/// All at once, since Python is slow to start.
fn open_environments(
    mut workers: Vec<&mut Worker>,
    world: &World,
    shares: &[usize],
) -> Result<Spec> {
    let request = |count| Request::OpenEnvironments { setup: world.setup.clone().into(), count };
    for (worker, &count) in workers.iter_mut().zip(shares) {
        // The worker itself stops an environment that hangs, and knows better what to say.
        worker.set_timeout(world.timeout() * 3 + Duration::from_secs(5))?;
        worker.send(&request(count), &[])?;
    }
    let mut opened = Spec::default();
    for worker in workers {
        let (Reply::Environments(spec), _) = worker.receive(&request(0))? else {
            bail!(OUT_OF_TURN)
        };
        opened = spec;
    }
    Ok(opened)
}
