//! The terms of the latest rows before any scale, as they are and as a controller may misread them.

use std::f64::consts::TAU;
use std::sync::Arc;

use rldb_task::{Bounds, Controller, History, Quantity, Sensors, Task, to_base};

use super::NamedTerm;
use crate::Rounding;
use crate::sensors::{DOWN, Orientation, Readings};

/// What a controller loses by working in float32, as a share of a value.
const FLOAT32: f64 = 2.0 * f32::EPSILON as f64;

/// How a controller may interpret a row's sensors: rightly, or in one of the usual wrong ways.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interpretation {
    Right,
    /// The clock and the last action carry on into a new episode.
    Unreset,
    /// The clock is one step ahead.
    Ahead,
    /// A quaternion that has w last is taken to have it first.
    AsWxyz,
    AsXyzw,
    /// The base's vectors are turned into the world's frame, and so is the way down.
    ToWorld,
    /// They are turned into the base's frame once more.
    ToBase,
}

const INTERPRETATIONS: [Interpretation; 7] = [
    Interpretation::Right,
    Interpretation::Unreset,
    Interpretation::Ahead,
    Interpretation::AsWxyz,
    Interpretation::AsXyzw,
    Interpretation::ToWorld,
    Interpretation::ToBase,
];

/// The places in `Frames::controllers` of those that keep their own clock and last action.
const RIGHT: usize = 0;
const UNRESET: usize = 1;
const AHEAD: usize = 2;

/// How the log rounded each sensor.
#[derive(Debug, Clone, Copy, Default)]
pub struct Roundings {
    pub linear_velocity: Rounding,
    pub gyro: Rounding,
    pub orientation: Rounding,
    pub command: Rounding,
    pub joint_pos: Rounding,
    pub joint_vel: Rounding,
}

#[derive(Clone, Default)]
pub struct Frame {
    /// All terms, for each interpretation in turn.
    values: Vec<f64>,
    /// For each term, how far the controller's own value may be from these: as it is, and once it
    /// has been turned by the quaternion. It is infinite for what the log does not tell.
    errors: Vec<[f64; 2]>,
    /// The rows since the last start of an episode, and since the log's first row if that is one.
    pub since_start: Option<usize>,
    pub since_first: Option<usize>,
}

#[derive(Clone)]
pub struct Frames {
    terms: Vec<NamedTerm>,
    width: usize,
    /// Controllers of the task less its scales, clips and history.
    controllers: [Controller; 3],
    interpretations: &'static [Interpretation],
    misread: Sensors,
    pub roundings: Roundings,
    action_error: f64,
    ring: Vec<Frame>,
    rows: usize,
}

impl Frames {
    /// It keeps `depth` rows. Misreadings cost time, and only a suspected mistake needs them.
    pub fn new(task: &Task, depth: usize, has_misreadings: bool) -> Frames {
        let mut plain = task.clone();
        for input in &mut plain.inputs {
            input.clip = Bounds::NONE;
            for term in &mut input.terms {
                term.scale.fill(1.0);
                term.clip.fill(Bounds::NONE);
                term.history = History::NONE;
            }
        }
        let (terms, controller) = (NamedTerm::all(task), Controller::new(Arc::new(plain)));
        Frames {
            width: terms.iter().map(NamedTerm::size).sum(),
            terms,
            controllers: [controller.clone(), controller.clone(), controller],
            interpretations: if has_misreadings { &INTERPRETATIONS } else { &INTERPRETATIONS[..1] },
            misread: Sensors::default(),
            roundings: Roundings::default(),
            action_error: f64::INFINITY,
            ring: vec![Frame::default(); depth],
            rows: 0,
        }
    }

    /// `first_s` is the clock's time if this is the first row that it is given.
    pub fn add(&mut self, readings: &Readings, first_s: Option<f64>, is_start: bool) {
        if let Some(first_s) = first_s {
            (self.rows, self.action_error) = (0, f64::INFINITY);
            for controller in &mut self.controllers {
                controller.reset();
                controller.set_clock_ahead(if is_start { 0.0 } else { first_s });
            }
            self.controllers[AHEAD].skip();
        }
        if is_start {
            self.controllers[RIGHT].reset();
            self.controllers[AHEAD].reset();
            self.controllers[AHEAD].skip();
            self.action_error = if self.action_error.is_finite() { self.action_error } else { 0.0 };
        }
        let before = self.at(0).map_or([None; 2], |it| [it.since_start, it.since_first]);
        let place = self.rows % self.ring.len();
        let mut frame = std::mem::take(&mut self.ring[place]);
        let [since_start, since_first] = before.map(|rows| rows.map(|rows| rows + 1));
        frame.since_start = if is_start { Some(0) } else { since_start };
        frame.since_first = if self.rows == 0 { frame.since_start } else { since_first };
        frame.values.clear();
        for &interpretation in self.interpretations {
            frame.values.extend_from_slice(self.observe(readings, interpretation));
        }
        frame.errors.clear();
        let turn_error = self.turn_error(readings);
        for named in &self.terms {
            let values = &frame.values[named.first..][..named.size()];
            let error = self.error(named, values, readings);
            let length: f64 = values.iter().map(|value| value.abs()).sum();
            frame.errors.push([error, 2.0 * error + length * turn_error]);
        }
        self.ring[place] = frame;
        self.rows += 1;
    }

    fn observe(&mut self, readings: &Readings, interpretation: Interpretation) -> &[f64] {
        let (right, [w, x, y, z]) = (&readings.sensors, readings.quaternion);
        let place = match interpretation {
            Interpretation::Unreset => UNRESET,
            Interpretation::Ahead => AHEAD,
            _ => RIGHT,
        };
        let controller = &mut self.controllers[place];
        let quaternion = match interpretation {
            Interpretation::Right | Interpretation::Unreset | Interpretation::Ahead => {
                return controller.observe(right, readings.command);
            }
            Interpretation::AsWxyz => [x, y, z, w],
            Interpretation::AsXyzw => [z, w, x, y],
            Interpretation::ToWorld => [w, -x, -y, -z],
            Interpretation::ToBase => [w, x, y, z],
        };
        let misread = &mut self.misread;
        misread.joint_pos.clone_from(&right.joint_pos);
        misread.joint_vel.clone_from(&right.joint_vel);
        misread.gravity = to_base(quaternion, DOWN);
        misread.base_lin_vel = to_base(quaternion, right.base_lin_vel);
        misread.base_ang_vel = to_base(quaternion, right.base_ang_vel);
        controller.observe(misread, readings.command)
    }

    /// Formulas for a rotation differ once a quaternion is no unit, and few controllers make it one.
    fn turn_error(&self, readings: &Readings) -> f64 {
        let largest = if readings.orientation == Orientation::Angles { 3.0 } else { 0.9 };
        6.0 * self.roundings.orientation.error(largest) + 2.0 * readings.stretch + 4.0 * FLOAT32
    }

    fn error(&self, named: &NamedTerm, values: &[f64], readings: &Readings) -> f64 {
        let mut largest: f64 = 0.0;
        for (value, default) in values.iter().zip(&named.defaults) {
            if value.is_finite() {
                largest = largest.max((value + default).abs());
            }
        }
        let rounding = match &named.term.quantity {
            Quantity::BaseLinVel => self.roundings.linear_velocity,
            Quantity::BaseAngVel => self.roundings.gyro,
            Quantity::Gravity if readings.orientation == Orientation::Gravity => {
                self.roundings.orientation
            }
            Quantity::Gravity => return self.turn_error(readings),
            Quantity::Command => self.roundings.command,
            Quantity::JointPos(_) => self.roundings.joint_pos,
            Quantity::JointVel(_) => self.roundings.joint_vel,
            Quantity::LastAction => return self.action_error,
            Quantity::Clock { standing: Some(_), .. } if readings.command[0].is_nan() => {
                return f64::INFINITY;
            }
            // A phase that had to be found is only as exact as the values that it was found from.
            Quantity::Clock { hz, .. } => {
                let turns = (hz * self.controllers[UNRESET].time_s()).abs();
                return TAU * turns * FLOAT32 + self.roundings.joint_pos.error(1.0) + 1e-5;
            }
        };
        rounding.error(largest) + largest * FLOAT32
    }

    /// The controller's own action may be `error` away from this one.
    pub fn act(&mut self, action: &[f64], error: f64) {
        self.action_error = error;
        for controller in &mut self.controllers {
            controller.act(action);
        }
    }

    /// The frame of so many rows before the latest, unless that is before the first.
    pub fn at(&self, age: usize) -> Option<&Frame> {
        let row = self.rows.checked_sub(age + 1).filter(|_| age < self.ring.len())?;
        Some(&self.ring[row % self.ring.len()])
    }

    /// The value at `place` in a frame, which is one of `term`'s, and its error.
    pub fn value(
        &self,
        age: usize,
        interpretation: Interpretation,
        term: usize,
        place: usize,
    ) -> (f64, f64) {
        let Some(frame) = self.at(age) else { return (0.0, f64::INFINITY) };
        let is_turned = matches!(interpretation, Interpretation::ToWorld | Interpretation::ToBase);
        let value = frame.values[interpretation as usize * self.width + place];
        // One joint that the log does not tell must not excuse the others.
        let error = frame.errors[term][usize::from(is_turned)];
        (value, if value.is_finite() { error } else { f64::INFINITY })
    }
}
