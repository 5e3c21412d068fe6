//! How many steps a second reach the trainer's disk.

use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rldb_record::{Network, fill};

use super::policy::FixedInputAgent;
use super::server::Server;
use super::{Testbed, go_on};

const EPISODE_STEPS: u64 = 100;
/// Paced agents start this far apart, as real ones do not end their episodes together.
const STAGGER: Duration = Duration::from_millis(4);
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Load {
    pub agents: usize,
    pub duration: Duration,
}

/// What one agent had acknowledged, and how long after it was due to start.
struct Share {
    steps: u64,
    bytes: u64,
    trajectories: u64,
    taken: Duration,
}

/// Each period has a trainer and agents of its own. A period of 0 is no pacing.
pub fn side_by_side(
    testbed: Testbed<'_>,
    load: Load,
    periods_ms: &[usize],
) -> Result<Vec<Network>> {
    let servers = periods_ms.iter().map(|_| Server::trainer(testbed, load.agents));
    let servers = servers.collect::<Result<Vec<_>>>()?;
    let mut runners = Vec::new();
    for _ in 0..load.agents {
        for (server, &ms) in servers.iter().zip(periods_ms) {
            go_on()?;
            runners.push((server.runner()?, Duration::from_millis(ms as u64)));
        }
    }
    let start = OnceLock::<Instant>::new();
    let shares = thread::scope(|scope| {
        let threads = runners.iter_mut().enumerate().map(|(index, (runner, period))| {
            let delay = STAGGER * index as u32;
            let (delay, start) = (if period.is_zero() { Duration::ZERO } else { delay }, &start);
            let play = move || play(runner, *start.wait() + delay, *period, load.duration);
            thread::Builder::new().spawn_scoped(scope, play)
        });
        let threads: Vec<_> = threads.collect();
        start.get_or_init(Instant::now);
        let shares =
            threads.into_iter().map(|thread| thread?.join().map_err(|_| anyhow!("a panic"))?);
        shares.collect::<Result<Vec<Share>>>()
    })?;
    let describe = |(index, &ms): (usize, &usize)| {
        let own: Vec<&Share> = shares.iter().skip(index).step_by(periods_ms.len()).collect();
        describe(&own, ms, periods_ms.len())
    };
    Ok(periods_ms.iter().enumerate().map(describe).collect())
}

fn play(
    runner: &mut FixedInputAgent,
    start: Instant,
    period: Duration,
    length: Duration,
) -> Result<Share> {
    let (mut steps, mut due) = (0, start);
    wait_until(start)?;
    // A step lasts its whole period.
    while steps == 0 || (if period.is_zero() { Instant::now() } else { due }) < start + length {
        go_on()?;
        runner.step()?;
        (steps, due) = (steps + 1, due + period);
        wait_until(due)?;
        if steps % EPISODE_STEPS == 0 {
            // Unpaced, an agent plays one episode while the last is on its way.
            period.is_zero().then(|| runner.flush()).transpose()?;
            runner.end_episode()?;
        }
    }
    runner.end_episode().and_then(|()| runner.flush())?;
    let (taken, status) = (start.elapsed(), runner.agent.status());
    Ok(Share {
        steps: status.acknowledged_steps,
        bytes: status.acknowledged_bytes,
        trajectories: status.acknowledged,
        taken,
    })
}

fn wait_until(time: Instant) -> Result<()> {
    while let Some(left) = time.checked_duration_since(Instant::now()) {
        go_on()?;
        thread::sleep(left.min(LONGEST_SLEEP));
    }
    Ok(())
}

fn describe(shares: &[&Share], period_ms: usize, side_by_side: usize) -> Network {
    let total = |part: fn(&Share) -> u64| shares.iter().map(|share| part(share)).sum::<u64>();
    let (steps, bytes) = (total(|share| share.steps), total(|share| share.bytes));
    let times = shares.iter().map(|share| share.taken.as_secs_f64());
    let seconds = match period_ms {
        0 => times.fold(0.0, f64::max),
        _ => times.sum::<f64>() / shares.len() as f64,
    };
    let counts = [
        ("steps", steps),
        ("trajectories", total(|share| share.trajectories)),
        ("side_by_side", side_by_side as u64),
    ];
    fill!(Network {
        what: "throughput".to_owned(),
        agents: Some(shares.len() as u64),
        period_ms: (period_ms > 0).then_some(period_ms as f64),
        trajectory_steps: shares.iter().map(|share| share.steps.min(EPISODE_STEPS)).max(),
        steps_per_s: Some(steps as f64 / seconds),
        bytes_per_s: Some(bytes as f64 / seconds),
        counts: counts.into_iter().map(|(name, count)| (name.to_owned(), count)).collect(),
    })
}
