//! What a simulated robot's sensors read.

use rldb_task::{SensorNoise, Sensors, to_base};

use super::chance::Random;
use super::mjcf::Addresses;
use crate::mujoco::{Simulation, State};

/// What Isaac Lab and legged_gym add while they train a robot to walk.
const USUAL_NOISE: SensorNoise = SensorNoise {
    base_lin_vel: 0.1,
    base_ang_vel: 0.2,
    gravity: 0.05,
    joint_pos: 0.01,
    joint_vel: 1.5,
};

/// The base as a step left it. Both velocities are in its own frame.
pub struct Base {
    pub height: f64,
    pub gravity: [f64; 3],
    pub velocity: [f64; 3],
    pub spin: [f64; 3],
}

impl Base {
    pub fn of(simulation: &mut Simulation, at: &Addresses) -> Base {
        let qpos = &simulation.state(State::Qpos)[at.base_qpos..];
        let (height, orientation) = (qpos[2], [qpos[3], qpos[4], qpos[5], qpos[6]]);
        // A free joint's velocity is in the world's frame, and its spin in the body's.
        let qvel = &simulation.state(State::Qvel)[at.base_qvel..];
        Base {
            height,
            gravity: to_base(orientation, [0.0, 0.0, -1.0]),
            velocity: to_base(orientation, [qvel[0], qvel[1], qvel[2]]),
            spin: [qvel[3], qvel[4], qvel[5]],
        }
    }
}

pub fn read(
    simulation: &mut Simulation,
    at: &Addresses,
    imu_position: [f64; 3],
    sensors: &mut Sensors,
) {
    let Base { gravity, velocity: [vx, vy, vz], spin, .. } = Base::of(simulation, at);
    // A point away from the base's origin also moves by the cross product of the spin and its place.
    let ([a, b, c], [x, y, z]) = (spin, imu_position);
    sensors.base_lin_vel = [vx + (b * z - c * y), vy + (c * x - a * z), vz + (a * y - b * x)];
    (sensors.base_ang_vel, sensors.gravity) = (spin, gravity);
    let qpos = simulation.state(State::Qpos);
    sensors.joint_pos.splice(.., at.joints.iter().map(|joint| qpos[joint.qpos]));
    let qvel = simulation.state(State::Qvel);
    sensors.joint_vel.splice(.., at.joints.iter().map(|joint| qvel[joint.qvel]));
}

/// The task's `own` noise, and `added` times the usual.
pub fn add_noise(sensors: &mut Sensors, own: SensorNoise, added: f64, random: &mut Random) {
    let all: [(&mut [f64], f64, f64); 5] = [
        (&mut sensors.base_lin_vel, own.base_lin_vel, USUAL_NOISE.base_lin_vel),
        (&mut sensors.base_ang_vel, own.base_ang_vel, USUAL_NOISE.base_ang_vel),
        (&mut sensors.gravity, own.gravity, USUAL_NOISE.gravity),
        (&mut sensors.joint_pos, own.joint_pos, USUAL_NOISE.joint_pos),
        (&mut sensors.joint_vel, own.joint_vel, USUAL_NOISE.joint_vel),
    ];
    for (readings, own, usual) in all {
        let most = own + added * usual;
        readings.iter_mut().for_each(|reading| *reading += random.up_to(most));
    }
}
