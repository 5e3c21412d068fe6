//! Draws a robot's episode from its collision shapes, in software.

mod camera;
mod checks;
mod colors;
mod ground;
mod mesh;
mod painter;
mod raster;
mod solids;

use anyhow::Result;
use glam::Vec2;
use rldb_record::Scene;

use self::camera::Camera;
use self::painter::Painter;
use self::solids::Solids;
use super::gif::{Film, SCENE_HEIGHT, WIDTH};
use super::{Show, blocks, running_sum};
use crate::units::reward;

/// More frames make a larger file, and no smoother walk.
const MOST_FRAMES_PER_S: f64 = 30.0;
/// How long a fall stays in view, in hundredths of a second.
const FALL_PAUSE: u16 = 150;

/// A scene that is known to be whole.
pub struct Replay<'a> {
    scene: &'a Scene,
    /// The scene's, without a last row that has blown up.
    poses: &'a [Vec<[f32; 7]>],
    solids: Solids,
    camera: Camera,
    /// The speed and the rate of turning at which the arrows are longest.
    fastest: Vec2,
    /// Up to and including each step.
    returns: Vec<f64>,
    /// One step in so many is shown.
    stride: usize,
}

impl<'a> Replay<'a> {
    pub fn of(scene: &'a Scene) -> Result<Replay<'a>> {
        checks::check(scene)?;
        let is_sound = scene.poses.last().is_some_and(|row| row.iter().all(checks::is_pose));
        let poses = &scene.poses[..scene.poses.len() - usize::from(!is_sound)];
        let solids = Solids::new(scene);
        let sizes = scene.commands.iter().map(|&[vx, vy, yaw]| Vec2::new(vx.hypot(vy), yaw.abs()));
        Ok(Replay {
            scene,
            poses,
            camera: Camera::new(poses, scene.frames_per_s, &solids),
            // A slow walk must not get the longest arrows, even if the episode has nothing faster.
            fastest: sizes.fold(Vec2::new(0.5 * solids.size.sqrt(), 0.5), Vec2::max),
            solids,
            returns: running_sum(&scene.rewards),
            stride: (scene.frames_per_s / MOST_FRAMES_PER_S).ceil() as usize,
        })
    }

    pub fn seconds(&self) -> f64 {
        self.returns.len() as f64 / self.scene.frames_per_s
    }

    /// The last frame is always the last step, since that is the one that falls.
    fn step_of(&self, frame: usize) -> usize {
        self.returns.len() - 1 - (self.frames() - 1 - frame) * self.stride
    }

    fn has_fallen(&self, step: usize) -> bool {
        self.scene.fell && step + 1 == self.returns.len()
    }

    /// Shows the end of an episode that lasts more than `most_seconds`.
    pub fn gif(&self, most_seconds: f64) -> Result<Vec<u8>> {
        let mut film = Film::new(colors::palette(), self.frames_per_s())?;
        let mut painter = Painter::new(self, WIDTH, SCENE_HEIGHT);
        let shown = (most_seconds * self.frames_per_s()).ceil() as usize;
        for frame in self.frames().saturating_sub(shown)..self.frames() {
            let step = self.step_of(frame);
            painter.paint(step, film.blank().data_mut().as_chunks_mut().0)?;
            film.add(&self.caption(frame), if self.has_fallen(step) { FALL_PAUSE } else { 0 })?;
        }
        film.finish()
    }
}

impl Show for Replay<'_> {
    fn frames(&self) -> usize {
        self.returns.len().div_ceil(self.stride)
    }

    fn frames_per_s(&self) -> f64 {
        self.scene.frames_per_s / self.stride as f64
    }

    fn caption(&self, frame: usize) -> String {
        let step = self.step_of(frame);
        // Adding zero turns -0.0 into 0.0.
        let [vx, vy, yaw] = self.scene.commands[step].map(|it| (it * 10.0).round() / 10.0 + 0.0);
        let end = match self.has_fallen(step) {
            true => "FELL".to_owned(),
            false => format!("vx {vx:+.1} vy {vy:+.1} yaw {yaw:+.1}"),
        };
        let digits = format!("{:.2}", self.seconds()).len();
        let seconds = (step + 1) as f64 / self.scene.frames_per_s;
        let earned = self.returns[step];
        let earned = if earned.abs() < 1.0 { format!("{earned:.2}") } else { reward(earned) };
        format!("{seconds:>digits$.2} s  return {earned:<6}  {end}")
    }

    fn lines(&self, frame: usize, columns: usize, rows: usize) -> Result<Vec<String>> {
        blocks::lines(columns, rows, |width, height, pixels| {
            Painter::new(self, width, height).paint(self.step_of(frame), pixels)
        })
    }

    fn ending(&self) -> String {
        let fall = if self.scene.fell { ", and a fall" } else { "" };
        format!("{} steps{fall}", self.returns.len())
    }
}
