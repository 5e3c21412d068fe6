//! Two links with a motor at the elbow, by the equations in Sutton and Barto's book.
//!
//! Each link has unit mass, length and inertia, and its centre of mass in the middle.

use std::array;
use std::f64::consts::{FRAC_PI_2, PI, TAU};

use super::{Actions, State, Task};

const GRAVITY: f64 = 9.8;
const STEP_S: f64 = 0.2;
const MAX_SPINS: [f64; 2] = [4.0 * PI, 9.0 * PI];

pub const TASK: Task = Task {
    ids: &["Acrobot-v1"],
    actions: Actions::OneOf(3),
    max_episode_steps: 500,
    terminates_by_falling: false,
    step_s: Some(STEP_S),
    frames_per_s: 15.0,
    start: |random| array::from_fn(|_| f64::from(random.uniform(-0.1, 0.1) as f32)),
    step,
    observe: |&[shoulder, elbow, shoulder_spin, elbow_spin], observation| {
        observation.extend([shoulder.cos(), shoulder.sin(), elbow.cos(), elbow.sin()]);
        observation.extend([shoulder_spin, elbow_spin]);
    },
};

/// One step of the classic Runge-Kutta method.
fn step(state: &mut State, action: f64) -> (f64, bool) {
    let ahead = |rates: &State, time: f64| array::from_fn(|at| state[at] + time * rates[at]);
    let torque = action - 1.0;
    let first = rates(*state, torque);
    let second = rates(ahead(&first, STEP_S / 2.0), torque);
    let third = rates(ahead(&second, STEP_S / 2.0), torque);
    let fourth = rates(ahead(&third, STEP_S), torque);
    let sum = array::from_fn(|at| first[at] + 2.0 * second[at] + 2.0 * third[at] + fourth[at]);
    let [shoulder, elbow, shoulder_spin, elbow_spin] = ahead(&sum, STEP_S / 6.0);
    *state = [
        wrapped(shoulder),
        wrapped(elbow),
        shoulder_spin.clamp(-MAX_SPINS[0], MAX_SPINS[0]),
        elbow_spin.clamp(-MAX_SPINS[1], MAX_SPINS[1]),
    ];
    let is_high = -state[0].cos() - (state[1] + state[0]).cos() > 1.0;
    (if is_high { 0.0 } else { -1.0 }, is_high)
}

fn rates([shoulder, elbow, shoulder_spin, elbow_spin]: State, torque: f64) -> State {
    let (sin, cos) = elbow.sin_cos();
    let inertia = 0.25 + (1.25 + cos) + 1.0 + 1.0;
    let coupling = 0.25 + 0.5 * cos + 1.0;
    let elbow_load = 0.5 * GRAVITY * (shoulder + elbow - FRAC_PI_2).cos();
    let shoulder_load = -0.5 * (elbow_spin * elbow_spin) * sin - elbow_spin * shoulder_spin * sin
        + 1.5 * GRAVITY * (shoulder - FRAC_PI_2).cos()
        + elbow_load;
    let at_elbow = torque + coupling / inertia * shoulder_load
        - 0.5 * (shoulder_spin * shoulder_spin) * sin
        - elbow_load;
    let elbow_rate = at_elbow / (1.25 - coupling * coupling / inertia);
    [shoulder_spin, elbow_spin, -(coupling * elbow_rate + shoulder_load) / inertia, elbow_rate]
}

fn wrapped(mut angle: f64) -> f64 {
    while angle.abs() > PI {
        angle -= TAU.copysign(angle);
    }
    angle
}
