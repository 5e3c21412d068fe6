//! A pendulum of unit mass and length, to be swung up. Its angle is zero at the top.

use std::f64::consts::{PI, TAU};

use super::{Actions, State, Task};

const GRAVITY: f64 = 10.0;
const MAX_TORQUE: f32 = 2.0;
const MAX_SPIN: f64 = 8.0;
const STEP_S: f64 = 0.05;

pub const TASK: Task = Task {
    ids: &["Pendulum-v1", "Pendulum-v0"],
    actions: Actions::UpTo(MAX_TORQUE as f64),
    max_episode_steps: 200,
    terminates_by_falling: false,
    step_s: Some(STEP_S),
    frames_per_s: 30.0,
    start: |random| [random.uniform(-PI, PI), random.uniform(-1.0, 1.0), 0.0, 0.0],
    step,
    observe: |&[angle, spin, ..], observation| observation.extend([angle.cos(), angle.sin(), spin]),
};

/// The terms that hold only the action are float32, as the action is.
fn step(state: &mut State, action: f64) -> (f64, bool) {
    let [angle, spin, ..] = *state;
    let torque = (action as f32).clamp(-MAX_TORQUE, MAX_TORQUE);
    let from_top = (angle + PI).rem_euclid(TAU) - PI;
    let cost = from_top * from_top + 0.1 * (spin * spin) + f64::from(0.001 * (torque * torque));
    let spin_rate = 1.5 * GRAVITY * angle.sin() + f64::from(3.0 * torque);
    state[1] = (spin + spin_rate * STEP_S).clamp(-MAX_SPIN, MAX_SPIN);
    state[0] = angle + state[1] * STEP_S;
    (-cost, false)
}
