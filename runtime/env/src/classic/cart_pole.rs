//! The cart and pole of Barto, Sutton and Anderson (1983), by Euler's method.

use std::f64::consts::PI;

use super::{Actions, State, Task};

const GRAVITY: f64 = 9.8;
const POLE_MASS: f64 = 0.1;
const TOTAL_MASS: f64 = POLE_MASS + 1.0;
const HALF_LENGTH: f64 = 0.5;
const PUSH: f64 = 10.0;
const STEP_S: f64 = 0.02;
const MAX_POSITION: f64 = 2.4;
const MAX_ANGLE: f64 = 24.0 * PI / 360.0;

pub const TASK: Task = Task {
    ids: &["CartPole-v1"],
    actions: Actions::OneOf(2),
    max_episode_steps: 500,
    terminates_by_falling: true,
    step_s: Some(STEP_S),
    frames_per_s: 50.0,
    start: |random| std::array::from_fn(|_| random.uniform(-0.05, 0.05)),
    step,
    observe: |state, observation| observation.extend(state),
};

fn step(state: &mut State, action: f64) -> (f64, bool) {
    let [position, speed, angle, spin] = *state;
    let (sin, cos) = angle.sin_cos();
    let force = if action == 1.0 { PUSH } else { -PUSH };
    let moment = POLE_MASS * HALF_LENGTH;
    let drive = (force + moment * (spin * spin) * sin) / TOTAL_MASS;
    let inertia = HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * (cos * cos) / TOTAL_MASS);
    let spin_rate = (GRAVITY * sin - cos * drive) / inertia;
    let acceleration = drive - moment * spin_rate * cos / TOTAL_MASS;
    *state = [
        position + STEP_S * speed,
        speed + STEP_S * acceleration,
        angle + STEP_S * spin,
        spin + STEP_S * spin_rate,
    ];
    (1.0, state[0].abs() > MAX_POSITION || state[2].abs() > MAX_ANGLE)
}
