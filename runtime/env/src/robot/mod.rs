//! A robot task as an environment: MuJoCo's physics around the task's own controller.

mod chance;
mod episode;
mod mjcf;
mod sensors;
mod shapes;
mod survey;

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rldb_task::{Input, Task};
use serde::{Deserialize, Serialize};

pub use self::episode::Gait;
use self::episode::Robot;
use self::mjcf::Addresses;

pub use self::shapes::{Figure, Shape};
pub use self::survey::{Joint, Survey, survey};
use crate::mujoco::State;
use crate::{Environments, Order, Part, Slot, Space, Spec};

/// Steps times bodies. A record with more would be over the limits of its readers.
const MAX_DRAWN_POSES: u64 = 400_000;

/// A task file, and what is changed about it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub path: PathBuf,
    /// It is read once, so that every worker has the same task.
    pub text: String,
    /// Episodes are no longer than this, nor than the task says.
    pub max_steps: Option<u64>,
    /// In place of the task's own.
    pub push_speed: Option<f64>,
    /// This many times the usual sensor noise is added to the task's own.
    pub added_noise: f64,
    /// Each step then fills [`Slot::poses`].
    pub is_drawn: bool,
}

/// What a [`Spec`] says of a robot task alone.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RobotSpec {
    /// Physics steps for each step.
    pub decimation: u32,
    /// For each part of the observation: its line in the task file, and its terms with their sizes.
    pub makeups: Vec<(usize, String)>,
    /// The line that lists the joints of the actions, and those joints.
    pub action_line: usize,
    pub action_joints: Vec<String>,
    /// If it is drawn.
    pub figure: Figure,
}

impl Request {
    pub fn read(path: PathBuf) -> Result<Request> {
        let text =
            rldb_yaml::read_text(&path).map_err(|error| match error.is::<std::io::Error>() {
                true => anyhow::anyhow!("{error}; check the path"),
                false => error,
            });
        let text = text.with_context(|| format!("cannot read the task {}", path.display()))?;
        let request = Request { path, text, ..Request::default() };
        request.task()?;
        Ok(request)
    }

    /// With the changes.
    pub fn task(&self) -> Result<Task> {
        let mut task = Task::parse(&self.text).with_context(|| self.named())?;
        let episode = &mut task.episode;
        episode.steps = episode.steps.min(self.max_steps.unwrap_or(u64::MAX));
        let is_ever_pushed = episode.steps_between_pushes < episode.steps;
        match self.push_speed {
            // A push that never came would pass at any speed.
            Some(_) if !is_ever_pushed => episode.steps_between_pushes = episode.steps.div_ceil(4),
            None if !is_ever_pushed => episode.push_speed = 0.0,
            _ => {}
        }
        episode.push_speed = self.push_speed.unwrap_or(episode.push_speed);
        Ok(task)
    }

    fn named(&self) -> String {
        format!("in {}", self.path.display())
    }
}

pub struct Robots {
    spec: Spec,
    robots: Vec<Robot>,
}

impl Robots {
    pub fn open(request: &Request, count: usize) -> Result<Robots> {
        // A missing library is no fault of the task's.
        crate::mujoco::library_path()?;
        Robots::of_task(Arc::new(request.task()?), request, count).with_context(|| request.named())
    }

    /// One robot's state, to read or to set.
    pub fn state(&mut self, index: usize, part: State) -> &mut [f64] {
        self.robots[index].simulation.state(part)
    }

    /// Fills the slot's observation anew, after its robot's state was set.
    pub fn observe_again(&mut self, index: usize, slot: &mut Slot) {
        self.robots[index].observe(slot);
    }

    fn of_task(task: Arc<Task>, request: &Request, count: usize) -> Result<Robots> {
        let model = mjcf::load(&task, &request.path)?;
        let addresses = Rc::new(Addresses::of(&task, &model)?);
        let figure = match request.is_drawn {
            true => shapes::figure(&model, addresses.base_body)?,
            false => Figure::default(),
        };
        let longest = MAX_DRAWN_POSES / figure.bodies.len().max(4) as u64;
        ensure!(
            !request.is_drawn || task.episode.steps <= longest,
            "an episode of this robot can be drawn for at most {longest} steps; lower its seconds"
        );
        let robot = |_| Robot::new(&task, &model, &addresses, request.added_noise, &figure.bodies);
        let robots = (0..count).map(robot).collect::<Result<_>>()?;
        let mut spec = spec(&task, request.path.display().to_string(), figure);
        let (written, played) = (Task::parse(&request.text)?.episode, &task.episode);
        if played.steps < written.steps {
            let lost = played.push_speed == 0.0 && written.push_speed > 0.0;
            spec.warnings.push(format!(
                "the task's episodes of {} steps were cut off at {}{}",
                written.steps,
                played.steps,
                if lost { ", before the first push" } else { "" }
            ));
        }
        Ok(Robots { spec, robots })
    }
}

fn spec(task: &Task, id: String, figure: Figure) -> Spec {
    let part = |input: &Input| Part {
        key: input.name.clone(),
        dtype: "float32".to_owned(),
        shape: vec![input.width()],
    };
    let joints = task.action_joints();
    // The task's clip is part of the controller, so a policy is free to pass it.
    let unbounded = vec![None; joints.len()];
    Spec {
        id,
        observation: task.inputs.iter().map(part).collect(),
        action: Space {
            shape: vec![joints.len()],
            is_discrete: false,
            low: unbounded.clone(),
            high: unbounded,
        },
        max_episode_steps: Some(task.episode.steps),
        step_s: Some(task.step_s()),
        frames_per_s: Some(1.0 / task.step_s()),
        terminates_by_falling: true,
        robot: Some(RobotSpec {
            decimation: task.decimation,
            makeups: task.inputs.iter().map(|input| (input.line, input.makeup())).collect(),
            action_line: task.action.line,
            action_joints: joints,
            figure,
        }),
        ..Spec::default()
    }
}

impl Environments for Robots {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn advance(&mut self, slots: &mut [Slot]) -> Result<()> {
        for (slot, robot) in slots.iter_mut().zip(&mut self.robots) {
            let done = match slot.order {
                Order::Rest => continue,
                Order::Reset { seed } => robot.reset(seed, slot),
                Order::Step => robot.step(slot),
            };
            done.with_context(|| format!("in {}, at {}", self.spec.id, robot.moment()))?;
        }
        Ok(())
    }
}
