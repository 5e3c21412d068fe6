//! The `episode` of a task file: how the simulated robot starts, what it meets, and when it falls.

use std::f64::consts::PI;

use anyhow::Result;

use super::fields::{ANY, Field, Fields, NOT_NEGATIVE};
use crate::{Episode, SensorNoise};

const MAX_STEPS: f64 = 1_000_000.0;

const KEYS: &[&str] = &[
    "seconds",
    "start_height",
    "joint_noise",
    "velocity_noise",
    "commands",
    "command_every",
    "push_speed",
    "push_every",
    "fall_height",
    "fall_tilt",
    "sensor_noise",
    "friction",
    "payload",
];

pub fn read(field: Field<'_>, step_s: f64) -> Result<Episode> {
    let fields = field.fields(KEYS)?;
    let steps = |key, usual_s: f64, most: f64| {
        let Some(field) = fields.optional(key) else {
            return Ok((usual_s / step_s).round_ties_even().clamp(1.0, most) as u64);
        };
        match (field.number(NOT_NEGATIVE)? / step_s).round_ties_even() {
            0.0 => Err(field.error(format!("is less than one step of {step_s} s; lengthen it"))),
            steps if steps > most => {
                Err(field.error(format!("is over the limit of {most} steps; shorten it")))
            }
            steps => Ok(steps as u64),
        }
    };
    let commands = fields.required("commands")?.fields(&["vx", "vy", "yaw_rate"])?;
    let command = |key| commands.required(key)?.span(ANY);
    let span = |key, range| fields.optional(key).map(|field| field.span(range)).transpose();
    let (start, fall) = (fields.required("start_height")?, fields.required("fall_height")?);
    let (start_height, fall_height) = (start.number(ANY)?, fall.number(ANY)?);
    if fall_height >= start_height {
        return Err(
            fall.error("is not below start_height, so the robot would never be up; lower it")
        );
    }
    Ok(Episode {
        steps: steps("seconds", 10.0, MAX_STEPS)?,
        start_height,
        joint_noise: fields.number_or("joint_noise", 0.05, NOT_NEGATIVE)?,
        velocity_noise: fields.number_or("velocity_noise", 0.1, NOT_NEGATIVE)?,
        commands: [command("vx")?, command("vy")?, command("yaw_rate")?],
        steps_between_commands: steps("command_every", 2.5, f64::INFINITY)?,
        push_speed: fields.number_or("push_speed", 0.5, NOT_NEGATIVE)?,
        steps_between_pushes: steps("push_every", 2.0, f64::INFINITY)?,
        fall_height,
        // An angle in degrees is out of range, and would otherwise mean that nothing ever falls.
        fall_tilt: fields.number_or("fall_tilt", 1.0, 0.01..=(PI * 100.0).ceil() / 100.0)?,
        sensor_noise: sensor_noise(fields)?,
        friction: span("friction", 1e-3..=1e3)?,
        payload_kg: span("payload", -1e6..=1e6)?,
    })
}

fn sensor_noise(episode: Fields<'_>) -> Result<SensorNoise> {
    let Some(field) = episode.optional("sensor_noise") else { return Ok(SensorNoise::default()) };
    let fields =
        field.fields(&["base_lin_vel", "base_ang_vel", "gravity", "joint_pos", "joint_vel"])?;
    let most = |key| fields.number_or(key, 0.0, NOT_NEGATIVE);
    Ok(SensorNoise {
        base_lin_vel: most("base_lin_vel")?,
        base_ang_vel: most("base_ang_vel")?,
        gravity: most("gravity")?,
        joint_pos: most("joint_pos")?,
        joint_vel: most("joint_vel")?,
    })
}
