//! The built-in environments as shapes. Lengths and directions are Gymnasium's.

use std::f32::consts::{FRAC_PI_2, PI};

use super::shapes::{Ink, Point, Shape, Window, area, arrow, disc, line, turned};

pub struct Scene {
    pub env_id: &'static str,
    pub observation_size: usize,
    pub control: Control,
    pub window: Window,
    pub backdrop: fn() -> Vec<Shape>,
    /// From an observation, and the effort that led to it.
    pub moving_parts: fn(&[f32], f32) -> Vec<Shape>,
}

pub enum Control {
    /// Named from the most negative effort to the most positive.
    Choice(&'static [&'static str]),
    /// The environment clips it to this size.
    UpTo(f32),
}

impl Control {
    /// From -1 to 1. Positive is to the right, or anticlockwise.
    pub fn effort(&self, action: f32) -> f32 {
        match self {
            Control::Choice(names) => 2.0 * action / (names.len() - 1) as f32 - 1.0,
            Control::UpTo(limit) => action / limit,
        }
        .clamp(-1.0, 1.0)
    }

    pub fn describe(&self, action: f32) -> String {
        let Control::Choice(names) = self else { return format!("{action:+.2}") };
        let chosen = (0u8..).zip(*names).find(|(index, _)| f32::from(*index) == action);
        chosen.map_or(action.to_string(), |(index, name)| format!("{index} {name}"))
    }
}

const ORIGIN: Point = (0.0, 0.0);
const HILLS: Window = Window { left: -1.26, bottom: 0.0, width: 1.92 };

pub static SCENES: [Scene; 5] = [
    Scene {
        env_id: "CartPole-v1",
        observation_size: 4,
        control: Control::Choice(&["left", "right"]),
        window: Window { left: -2.7, bottom: -1.1, width: 5.4 },
        backdrop: track,
        moving_parts: cart,
    },
    Scene {
        env_id: "Pendulum-v1",
        observation_size: 3,
        control: Control::UpTo(2.0),
        window: Window { left: -2.1, bottom: -1.4, width: 4.2 },
        backdrop: || vec![line(Ink::Goal, 0.025, [(0.0, 1.18), (0.0, 1.32)])],
        moving_parts: pendulum,
    },
    Scene {
        env_id: "MountainCar-v0",
        observation_size: 2,
        control: Control::Choice(&["left", "coast", "right"]),
        window: HILLS,
        backdrop: || hills(0.5),
        moving_parts: car,
    },
    Scene {
        env_id: "MountainCarContinuous-v0",
        observation_size: 2,
        control: Control::UpTo(1.0),
        window: HILLS,
        backdrop: || hills(0.45),
        moving_parts: car,
    },
    Scene {
        env_id: "Acrobot-v1",
        observation_size: 6,
        control: Control::Choice(&["(-1)", "(0)", "(+1)"]),
        window: Window { left: -3.3, bottom: -2.2, width: 6.6 },
        backdrop: || vec![line(Ink::Goal, 0.025, [(-2.2, 1.0), (2.2, 1.0)])],
        moving_parts: acrobot,
    },
];

/// With a post at each end of the stretch that the cart must stay on.
fn track() -> Vec<Shape> {
    let post = |x| line(Ink::Goal, 0.03, [(x, -0.15), (x, 0.2)]);
    vec![
        area(Ink::Ground, [(-3.0, -0.15), (3.0, -0.15), (3.0, -1.1), (-3.0, -1.1)]),
        post(-2.4),
        post(2.4),
        line(Ink::Line, 0.02, [(-3.0, -0.15), (3.0, -0.15)]),
    ]
}

/// A positive angle leans the pole to the right.
fn cart(observation: &[f32], effort: f32) -> Vec<Shape> {
    let (x, angle) = (observation[0], observation[2]);
    let axle = (x, 0.06);
    let mut shapes = vec![
        area(Ink::Body, [(x - 0.2, -0.12), (x + 0.2, -0.12), (x + 0.2, 0.12), (x - 0.2, 0.12)]),
        line(Ink::Limb, 0.08, [axle, turned(axle, -angle, (0.0, 1.0))]),
        disc(Ink::Line, 0.025, axle),
    ];
    shapes.extend(arrow(0.04, vec![(x, -0.38), (x + 0.25 * effort, -0.38)]));
    shapes
}

/// The angle is 0 when it is upright, and grows anticlockwise.
fn pendulum(observation: &[f32], effort: f32) -> Vec<Shape> {
    let angle = observation[1].atan2(observation[0]);
    let mut shapes = vec![
        line(Ink::Limb, 0.2, [ORIGIN, turned(ORIGIN, angle, (0.0, 1.0))]),
        disc(Ink::Line, 0.05, ORIGIN),
    ];
    shapes.extend(torque(ORIGIN, 0.32, angle - FRAC_PI_2, effort));
    shapes
}

/// Each angle is 0 when its link hangs straight on, and grows anticlockwise.
fn acrobot(observation: &[f32], effort: f32) -> Vec<Shape> {
    let upper = observation[1].atan2(observation[0]);
    let lower = upper + observation[3].atan2(observation[2]);
    let elbow = turned(ORIGIN, upper, (0.0, -1.0));
    let mut shapes = vec![
        line(Ink::Body, 0.2, [ORIGIN, elbow]),
        line(Ink::Limb, 0.2, [elbow, turned(elbow, lower, (0.0, -1.0))]),
        disc(Ink::Line, 0.06, ORIGIN),
        disc(Ink::Line, 0.06, elbow),
    ];
    shapes.extend(torque(elbow, 0.36, FRAC_PI_2, effort));
    shapes
}

/// An arc around a joint, centred on the direction `middle`, as long as the effort is large.
fn torque(joint: Point, radius: f32, middle: f32, effort: f32) -> Vec<Shape> {
    let at = |part: i8| middle + effort * PI * f32::from(part) / 20.0;
    arrow(radius / 8.0, (-8..=8).map(|part| turned(joint, at(part), (radius, 0.0))).collect())
}

fn on_hill(x: f32) -> Point {
    (x, 0.45 * (3.0 * x).sin() + 0.55)
}

fn hills(goal: f32) -> Vec<Shape> {
    let surface = || (0..=100u8).map(|step| on_hill(-1.3 + 0.02 * f32::from(step)));
    let (x, y) = on_hill(goal);
    vec![
        area(Ink::Ground, surface().chain([(0.7, 0.0), (-1.3, 0.0)])),
        line(Ink::Line, 0.007, surface()),
        line(Ink::Line, 0.007, [(x, y), (x, y + 0.17)]),
        area(Ink::Goal, [(x, y + 0.17), (x + 0.09, y + 0.14), (x, y + 0.11)]),
    ]
}

fn car(observation: &[f32], effort: f32) -> Vec<Shape> {
    let x = observation[0].clamp(-2.0, 2.0);
    let slope = (1.35 * (3.0 * x).cos()).atan();
    let at = |offset| turned(on_hill(x), slope, offset);
    let outline =
        [(-0.06, 0.025), (0.06, 0.025), (0.06, 0.06), (0.025, 0.09), (-0.045, 0.09), (-0.06, 0.06)];
    let mut shapes = vec![
        area(Ink::Body, outline.map(at)),
        disc(Ink::Line, 0.018, at((-0.033, 0.02))),
        disc(Ink::Line, 0.018, at((0.033, 0.02))),
    ];
    shapes.extend(arrow(0.012, vec![at((0.0, 0.135)), at((0.07 * effort, 0.135))]));
    shapes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_tip(shapes: Vec<Shape>, expected: Point) {
        let (x, y) = shapes.iter().find(|shape| shape.ink == Ink::Limb).unwrap().points[1];
        assert!((x - expected.0).hypot(y - expected.1) < 1e-5, "{x}, {y}");
    }

    #[test]
    fn angles_turn_as_they_do_in_gymnasium() {
        check_tip(cart(&[1.0, 0.0, FRAC_PI_2, 0.0], 0.0), (2.0, 0.06));
        check_tip(pendulum(&[1.0, 0.0, 0.0], 0.0), (0.0, 1.0));
        check_tip(pendulum(&[0.0, 1.0, 0.0], 0.0), (-1.0, 0.0));
        check_tip(acrobot(&[1.0, 0.0, 1.0, 0.0, 0.0, 0.0], 0.0), (0.0, -2.0));
        check_tip(acrobot(&[0.0, 1.0, 0.0, 1.0, 0.0, 0.0], 0.0), (1.0, 1.0));
    }
}
