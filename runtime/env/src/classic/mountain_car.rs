//! Moore's (1990) car in a valley, with three actions or with a throttle. Its steps have no
//! physical time.

use super::{Actions, State, Task};

const LEFT_WALL: f64 = -1.2;
const RIGHT_WALL: f64 = 0.6;
const MAX_SPEED: f64 = 0.07;
const GRAVITY: f64 = 0.0025;
const POWER: f64 = 0.0015;

pub const DISCRETE: Task = Task {
    ids: &["MountainCar-v0"],
    actions: Actions::OneOf(3),
    max_episode_steps: 200,
    terminates_by_falling: false,
    step_s: None,
    frames_per_s: 30.0,
    start: |random| [random.uniform(-0.6, -0.4), 0.0, 0.0, 0.0],
    step: push,
    observe: |state, observation| observation.extend(&state[..2]),
};

pub const CONTINUOUS: Task = Task {
    ids: &["MountainCarContinuous-v0"],
    actions: Actions::UpTo(1.0),
    max_episode_steps: 999,
    step: throttle,
    ..DISCRETE
};

fn push(state: &mut State, action: f64) -> (f64, bool) {
    let gain = (action - 1.0) * 0.001 - GRAVITY * (3.0 * state[0]).cos();
    roll(state, gain, |value| value);
    (-1.0, state[0] >= 0.5 && state[1] >= 0.0)
}

/// Gymnasium keeps this state in float32 from the first step on, and computes in the precision of
/// whichever operands are not plain Python floats.
fn throttle(state: &mut State, action: f64) -> (f64, bool) {
    let narrow = |value: f64| f64::from(value as f32);
    let is_narrow = narrow(state[0]) == state[0];
    let round = |value: f64| if is_narrow { narrow(value) } else { value };
    let (action, slope) = (narrow(action), GRAVITY * round(3.0 * state[0]).cos());
    let gain = if action.abs() > 1.0 {
        action.signum() * POWER - slope
    } else {
        f64::from(action as f32 * POWER as f32 - slope as f32)
    };
    roll(state, round(gain), round);
    let has_arrived = state[0] >= round(0.45) && state[1] >= 0.0;
    *state = state.map(narrow);
    (if has_arrived { 100.0 } else { 0.0 } - action * action * 0.1, has_arrived)
}

fn roll(state: &mut State, gain: f64, round: impl Fn(f64) -> f64) {
    let speed = round((state[1] + gain).clamp(-MAX_SPEED, MAX_SPEED));
    state[0] = round((state[0] + speed).clamp(LEFT_WALL, RIGHT_WALL));
    state[1] = if state[0] == round(LEFT_WALL) { speed.max(0.0) } else { speed };
}
