//! The waits of one agent that has a trainer to itself.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use rldb_agent::Agent;
use rldb_measure::Distribution;
use rldb_record::{Network, fill};

use super::policy::FixedInputAgent;
use super::server::Server;
use super::{Testbed, go_on};
use crate::folder_watch::FolderWatch;
use crate::trainer::file_name;

/// Between the steps of an agent that awaits a model. Spinning would take a core from the trainer.
const QUICK_STEP: Duration = Duration::from_micros(50);
const SWAP_STEP: Duration = Duration::from_micros(250);
const STEADY_STEPS: usize = 20;

fn describe(what: &str, times: &Distribution) -> Network {
    fill!(Network { what: what.to_owned(), latency: Some(times.latency(1)) })
}

/// The first sample warms up, and is left out.
pub fn sample(
    what: &str,
    count: usize,
    mut once: impl FnMut(usize) -> Result<Duration>,
) -> Result<Network> {
    let mut times = Distribution::default();
    once(0)?;
    for number in 1..=count {
        go_on()?;
        times.add(once(number)?.as_nanos() as u64);
    }
    Ok(describe(what, &times))
}

/// From nothing to the first action, on a model that has to be fetched, loaded and checked.
pub fn connect(testbed: Testbed<'_>) -> Result<Network> {
    let server = Server::trainer(testbed, testbed.samples)?;
    let mut options = server.options.clone();
    // Agents that have been dropped may outlive the server by a moment.
    options.on_event = std::sync::Arc::new(|_| {});
    sample("connect", testbed.samples, |_| {
        let began = Instant::now();
        let mut runner =
            FixedInputAgent::new(Agent::connect(&options, testbed.patience)?, testbed.patience);
        runner.step().map(|()| began.elapsed())
    })
}

/// From the end of an episode until the agent knows that it is on the trainer's disk.
pub fn upload(testbed: Testbed<'_>, steps: usize) -> Result<Network> {
    let server = Server::trainer(testbed, 1)?;
    let (mut runner, mut bytes) = (server.runner()?, 0);
    let mut network = sample("upload", testbed.samples, |_| {
        runner.steps(steps)?;
        let (before, began) = (runner.agent.status().acknowledged_bytes, Instant::now());
        let taken = runner.end_episode().and_then(|()| runner.flush()).map(|()| began.elapsed());
        bytes = runner.agent.status().acknowledged_bytes - before;
        taken
    })?;
    network.trajectory_steps = Some(steps as u64);
    network.counts.insert("trajectory_bytes".to_owned(), bytes);
    Ok(network)
}

/// From the end of an episode to the next model's first action. A stand-in for the learner reads
/// the trajectory and writes that model at once, so no training is in the figure.
pub fn update(testbed: Testbed<'_>, steps: usize) -> Result<Network> {
    let server = Server::trainer(testbed, 1)?;
    let (mut runner, folder) = (server.runner()?, server.trajectories());
    let watch = FolderWatch::new(&folder);
    let mut network = sample("update", testbed.samples, |number| {
        let next = testbed.policy.edition(number + 1);
        let file = folder.join(file_name(runner.agent.id(), runner.episodes));
        runner.steps(steps)?;
        let taken = thread::scope(|scope| {
            let learner = thread::Builder::new().spawn_scoped(scope, || {
                let began = Instant::now();
                while std::fs::read(&file).is_err() {
                    ensure!(began.elapsed() < testbed.patience, "no trajectory was stored");
                    watch.wait(Duration::from_millis(10));
                }
                server.write_model(&next)
            })?;
            let began = Instant::now();
            runner.end_episode()?;
            let swapped =
                until_swapped(testbed, &mut runner, QUICK_STEP, &mut Distribution::default());
            learner.join().map_err(|_| anyhow!("the learner panicked"))??;
            swapped.map(|at| at - began)
        })?;
        runner.end_episode().and_then(|()| runner.flush()).map(|()| taken)
    })?;
    network.trajectory_steps = Some(steps as u64);
    Ok(network)
}

/// Each step from a model's being written to its first action, and steps with no swap under way.
pub fn swap(testbed: Testbed<'_>) -> Result<Vec<Network>> {
    let server = Server::trainer(testbed, 1)?;
    let mut runner = server.runner()?;
    let (mut steady, mut swapping) = Default::default();
    for number in 1..=testbed.samples {
        go_on()?;
        let next = testbed.policy.edition(number);
        for _ in 0..STEADY_STEPS {
            thread::sleep(SWAP_STEP);
            timed_step(&mut runner, &mut steady)?;
        }
        server.write_model(&next)?;
        until_swapped(testbed, &mut runner, SWAP_STEP, &mut swapping)?;
    }
    let mut during = describe("swap_step", &swapping);
    during.counts.insert("swaps".to_owned(), runner.agent.status().swaps);
    Ok(vec![describe("steady_step", &steady), during])
}

fn timed_step(runner: &mut FixedInputAgent, times: &mut Distribution) -> Result<Instant> {
    let began = Instant::now();
    runner.step()?;
    let ended = Instant::now();
    times.add((ended - began).as_nanos() as u64);
    Ok(ended)
}

/// Steps until a new model acts, and returns when it did.
fn until_swapped(
    testbed: Testbed<'_>,
    runner: &mut FixedInputAgent,
    pause: Duration,
    times: &mut Distribution,
) -> Result<Instant> {
    let (old, began) = (runner.agent.model_version(), Instant::now());
    loop {
        if testbed.policy.is_recurrent {
            runner.agent.reset_state()?;
        }
        let acted = timed_step(runner, times)?;
        if runner.agent.model_version() != old {
            return Ok(acted);
        }
        ensure!(acted - began < testbed.patience, "the next model never came");
        thread::sleep(pause);
    }
}
