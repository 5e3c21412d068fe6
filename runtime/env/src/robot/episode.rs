//! One simulated robot, from its reset to its fall or the end of its time.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rldb_task::{Bounds, Controller, Sensors, Task};
use serde::{Deserialize, Serialize};

use super::chance::Random;
use super::mjcf::Addresses;
use super::sensors::{self, Base};
use crate::Slot;
use crate::mujoco::{Model, Simulation, State, Stepped};

/// The uses of [`Random::apart`].
const FOR_SENSORS: u64 = 1;
const FOR_THE_BODY: u64 = 2;

/// Sums over an episode's steps so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Gait {
    pub squared_speed_error: f64,
    pub squared_yaw_rate_error: f64,
    /// Of each step, the mean over the actions.
    pub squared_action_change: f64,
    /// Physics steps times the joints that have a torque limit, and how many of those were at it.
    pub limited_torques: u64,
    pub saturated_torques: u64,
    /// What standing still would earn in the whole episode, however early this one ends.
    pub standing_reward: f64,
    pub blew_up: bool,
}

pub struct Robot {
    task: Arc<Task>,
    addresses: Rc<Addresses>,
    pub simulation: Simulation,
    controller: Controller,
    added_noise: f64,
    drawn_bodies: Vec<usize>,
    /// The MJCF's own values, which each episode's draws start from.
    frictions: [Vec<f64>; 2],
    base_mass: f64,

    seed: u64,
    steps: u64,
    random: Random,
    noise: Random,
    command: [f64; 3],
    sensors: Sensors,
    /// The targets that are on their way, each with the physics step at which it arrives.
    pending: VecDeque<(u64, Vec<f64>)>,
    /// A row for each physics step of one step.
    controls: Vec<f64>,
    gait: Gait,
}

/// Each with the length of its rows, and how many values at a row's start are for sliding.
const FRICTIONS: [(&std::ffi::CStr, usize, usize); 2] =
    [(c"geom_friction", 3, 1), (c"pair_friction", 5, 2)];

impl Robot {
    pub fn new(
        task: &Arc<Task>,
        model: &Model,
        addresses: &Rc<Addresses>,
        added_noise: f64,
        drawn_bodies: &[usize],
    ) -> Result<Robot> {
        let base_mass = model.reals(c"body_mass")?[addresses.base_body];
        ensure!(
            task.episode.payload_kg.is_none_or(|payload| base_mass + payload.low > 0.0),
            "the payload would take away all of the base's {base_mass} kg; raise its low end"
        );
        let mut simulation = Simulation::new(model)?;
        if !drawn_bodies.is_empty() {
            simulation.output(c"xpos")?;
            simulation.output(c"xquat")?;
        }
        Ok(Robot {
            task: Arc::clone(task),
            addresses: Rc::clone(addresses),
            simulation,
            controller: Controller::new(Arc::clone(task)),
            added_noise,
            drawn_bodies: drawn_bodies.to_vec(),
            frictions: [model.reals(FRICTIONS[0].0)?, model.reals(FRICTIONS[1].0)?],
            base_mass,
            seed: 0,
            steps: 0,
            random: Random::default(),
            noise: Random::default(),
            command: [0.0; 3],
            sensors: Sensors::default(),
            pending: VecDeque::new(),
            controls: Vec::new(),
            gait: Gait::default(),
        })
    }

    pub fn moment(&self) -> String {
        format!("step {} of seed {}", self.steps, self.seed)
    }

    pub fn reset(&mut self, seed: u64, slot: &mut Slot) -> Result<()> {
        (self.seed, self.steps, self.command) = (seed, 0, [0.0; 3]);
        (self.random, self.noise) = (Random::new(seed), Random::apart(seed, FOR_SENSORS));
        self.vary_the_body(Random::apart(seed, FOR_THE_BODY))?;
        self.simulation.reset()?;
        self.controller.reset();
        self.pending.clear();

        let (episode, at) = (&self.task.episode, &self.addresses);
        let qpos = self.simulation.state(State::Qpos);
        let upright = [0.0, 0.0, episode.start_height, 1.0, 0.0, 0.0, 0.0];
        qpos[at.base_qpos..][..7].copy_from_slice(&upright);
        for (joint, pose) in at.joints.iter().zip(&self.task.default_pose) {
            qpos[joint.qpos] = pose + self.random.up_to(episode.joint_noise);
        }
        for velocity in &mut self.simulation.state(State::Qvel)[at.base_qvel..][..6] {
            *velocity = self.random.up_to(episode.velocity_noise);
        }
        let controls = self.simulation.state(State::Ctrl);
        for (joint, &target) in at.joints.iter().zip(self.controller.targets()) {
            controls[joint.ctrl] = target;
        }
        self.gait = Gait { standing_reward: self.standing_reward(), ..Gait::default() };
        slot.clear_outcome();
        slot.gait = Some(self.gait);
        self.note_poses(slot)?;
        self.begin_step(slot);
        Ok(())
    }

    fn vary_the_body(&mut self, mut random: Random) -> Result<()> {
        // Both are always drawn, so that one does not change with the other's presence.
        let [friction, payload] =
            [self.task.episode.friction, self.task.episode.payload_kg].map(|range| {
                let drawn = random.within(range.unwrap_or(Bounds::ZERO));
                range.map(|_| drawn)
            });
        if let Some(factor) = friction {
            for ((field, width, sliding), own) in FRICTIONS.into_iter().zip(&self.frictions) {
                for (at, value) in self.simulation.model_field(field)?.iter_mut().enumerate() {
                    *value = if at % width < sliding { own[at] * factor } else { own[at] };
                }
            }
        }
        if let Some(kg) = payload {
            let base = self.addresses.base_body;
            self.simulation.model_field(c"body_mass")?[base] = self.base_mass + kg;
            self.simulation.update_constants()?;
        }
        Ok(())
    }

    fn standing_reward(&self) -> f64 {
        let (mut random, mut command) = (self.random.clone(), [0.0; 3]);
        let of_step = |step| {
            random.events(&self.task.episode, step, &mut command);
            self.reward(squared_errors(command, [0.0; 3], [0.0; 3]))
        };
        (0..self.task.episode.steps).map(of_step).sum()
    }

    fn reward(&self, [speed, yaw_rate]: [f64; 2]) -> f64 {
        self.task.step_s() * ((-speed / 0.25).exp() + 0.5 * (-yaw_rate / 0.25).exp())
    }

    pub fn step(&mut self, slot: &mut Slot) -> Result<()> {
        self.take_action(slot);
        self.plan_controls();
        let stepped = self.simulation.step(&self.controls)?;
        self.steps += 1;
        (slot.reward, slot.terminated) = (0.0, true);
        if stepped == Stepped::Soundly {
            let (base, episode) =
                (Base::of(&mut self.simulation, &self.addresses), &self.task.episode);
            let errors = squared_errors(self.command, base.velocity, base.spin);
            slot.terminated =
                base.height < episode.fall_height || -base.gravity[2] < episode.fall_tilt.cos();
            slot.reward = if slot.terminated { 0.0 } else { self.reward(errors) };
            self.gait.squared_speed_error += errors[0];
            self.gait.squared_yaw_rate_error += errors[1];
            self.count_saturation();
            self.note_poses(slot)?;
            self.begin_step(slot);
        }
        self.gait.blew_up = stepped == Stepped::BlewUp;
        slot.truncated = self.steps >= self.task.episode.steps;
        slot.gait = Some(self.gait);
        Ok(())
    }

    /// The controller knows of its action at once, and the motors only after the delay.
    fn take_action(&mut self, slot: &Slot) {
        if slot.is_missed {
            return self.controller.skip();
        }
        let before = self.controller.last_action().to_vec();
        let now = self.steps * u64::from(self.task.decimation);
        let targets = self.controller.act(&slot.action).to_vec();
        self.pending.push_back((now.saturating_add(slot.physics_delay), targets));
        let changes = self.controller.last_action().iter().zip(&before);
        let squares: f64 = changes.map(|(new, old)| (new - old).powi(2)).sum();
        self.gait.squared_action_change += squares / before.len() as f64;
    }

    /// The earlier target holds until the next one arrives.
    fn plan_controls(&mut self) {
        let (decimation, held) =
            (u64::from(self.task.decimation), self.simulation.state(State::Ctrl));
        self.controls.clear();
        for now in self.steps * decimation..(self.steps + 1) * decimation {
            while let Some((_, targets)) = self.pending.pop_front_if(|next| next.0 <= now) {
                for (joint, target) in self.addresses.joints.iter().zip(targets) {
                    held[joint.ctrl] = target;
                }
            }
            self.controls.extend_from_slice(held);
        }
    }

    fn count_saturation(&mut self) {
        let Simulation { actuator_forces, joint_torques, .. } = &self.simulation;
        let steps = self.task.decimation as usize;
        let rows = actuator_forces.chunks(actuator_forces.len() / steps);
        let is_at =
            |limit: Option<Bounds>, value| limit.map(|it| value <= it.low || value >= it.high);
        for (forces, torques) in rows.zip(joint_torques.chunks(joint_torques.len() / steps)) {
            for joint in &self.addresses.joints {
                let of_actuator = is_at(joint.force_limit, forces[joint.force]);
                let either = of_actuator.max(is_at(joint.torque_limit, torques[joint.qvel]));
                self.gait.limited_torques += u64::from(either.is_some());
                self.gait.saturated_torques += u64::from(either == Some(true));
            }
        }
    }

    /// Any new command comes first, then any push, and then the sensors.
    fn begin_step(&mut self, slot: &mut Slot) {
        if let Some(push) = self.random.events(&self.task.episode, self.steps, &mut self.command) {
            let velocity = &mut self.simulation.state(State::Qvel)[self.addresses.base_qvel..];
            (velocity[0], velocity[1]) = (velocity[0] + push[0], velocity[1] + push[1]);
        }
        self.observe(slot);
    }

    pub fn observe(&mut self, slot: &mut Slot) {
        sensors::read(
            &mut self.simulation,
            &self.addresses,
            self.task.imu_position,
            &mut self.sensors,
        );
        sensors::add_noise(
            &mut self.sensors,
            self.task.episode.sensor_noise,
            self.added_noise,
            &mut self.noise,
        );
        let observation = self.controller.observe(&self.sensors, self.command);
        slot.observation.clear();
        slot.observation.extend(observation.iter().map(|&value| f64::from(value as f32)));
    }

    fn note_poses(&mut self, slot: &mut Slot) -> Result<()> {
        if self.drawn_bodies.is_empty() {
            return Ok(());
        }
        self.simulation.place_bodies()?;
        slot.poses.clear();
        for &body in &self.drawn_bodies {
            slot.poses.extend(&self.simulation.output(c"xpos")?[3 * body..][..3]);
            slot.poses.extend(&self.simulation.output(c"xquat")?[4 * body..][..4]);
        }
        slot.poses.extend(self.command);
        Ok(())
    }
}

/// Of the velocity along the ground, and of the yaw rate.
fn squared_errors(command: [f64; 3], velocity: [f64; 3], spin: [f64; 3]) -> [f64; 2] {
    let (vx, vy) = (velocity[0] - command[0], velocity[1] - command[1]);
    [vx * vx + vy * vy, (spin[2] - command[2]).powi(2)]
}
