//! The bridge, against real Gymnasium and the fake environments in tests/fixtures/envs.
//!
//! It needs `rldb install gymnasium`, or `RLDB_PYTHON` naming an interpreter with the same packages.

mod episodes;
mod failures;
mod videos;

use rldb_env::{Environments, Order, Slot};
use rldb_python::gymnasium::{Gymnasium, Request};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/envs");

fn header(code: &str) -> Request {
    let header = format!("import sys; sys.path.append({FIXTURES:?}); import fake_envs\n{code}");
    Request { header: Some(header), timeout_s: 120.0, ..Request::default() }
}

/// `arguments` are Python's.
fn fake(name: &str, arguments: &str) -> Request {
    header(&format!("env = gym.make('Fake{name}-v0', {arguments})"))
}

fn named(id: &str) -> Request {
    Request { id: Some(id.to_owned()), timeout_s: 120.0, ..Request::default() }
}

fn reset(seed: u64) -> Slot {
    Slot { order: Order::Reset { seed }, ..Slot::default() }
}

/// Opens one environment and resets it.
fn started(request: &Request, seed: u64) -> (Gymnasium, [Slot; 1]) {
    let (mut bridge, mut slots) = (Gymnasium::open(request, 1).unwrap(), [reset(seed)]);
    bridge.advance(&mut slots).unwrap();
    (bridge, slots)
}

fn step(bridge: &mut Gymnasium, slots: &mut [Slot], action: &[f64]) -> anyhow::Result<()> {
    for slot in slots.iter_mut() {
        (slot.order, slot.action) = (Order::Step, action.to_vec());
    }
    bridge.advance(slots)
}

/// Steps to the episode's end, and returns its length.
fn finish(bridge: &mut Gymnasium, slots: &mut [Slot]) -> anyhow::Result<usize> {
    let mut steps = 0;
    while !slots[0].is_over() {
        step(bridge, slots, &[0.0])?;
        steps += 1;
    }
    Ok(steps)
}

#[track_caller]
fn assert_says<T>(result: anyhow::Result<T>, parts: &[&str]) -> String {
    let message = format!("{:#}", result.err().expect("it should have failed"));
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
    message
}
