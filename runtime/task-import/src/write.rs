//! A draft as the text of a task file, in the shortest form that says the same.

use std::path::Path;

use anyhow::{Result, anyhow};
use rldb_task::{Bounds, History, Input, Mode, Quantity, Task, Term};

use crate::Draft;
use crate::field::is_printable;
use crate::values::{bracketed, clip, list, number, numbers, quoted};

const WIDTH: usize = 100;
/// The first line, which ends in a checksum of the others.
const MARK: &str =
    "# Written by rldb task, which will not replace it once it is edited. Checksum: ";
/// How far above the floor the feet start, at least.
const CLEARANCE_M: f64 = 0.005;
/// Of the height at the start.
const FALL_SHARE: f64 = 0.45;

/// Whether this is a task as it was written, so that nobody's work is lost if it is replaced.
pub fn is_unedited(path: &Path) -> bool {
    let text = rldb_yaml::read_text(path).unwrap_or_default();
    let (first, rest) = text.split_once('\n').unwrap_or_default();
    first.strip_prefix(MARK).is_some_and(|sum| sum.trim_end() == checksum(rest))
}

/// FNV-1a. Git may have changed the ends of the lines, and that is no edit.
fn checksum(text: &str) -> String {
    let bytes = text.bytes().filter(|&byte| byte != b'\r');
    let sum =
        bytes.fold(0x811c_9dc5_u32, |sum, it| (sum ^ u32::from(it)).wrapping_mul(0x0100_0193));
    format!("{sum:08x}")
}

struct Writer<'a> {
    draft: &'a Draft,
    text: String,
}

impl Draft {
    /// `robot_path` leads from the task file's folder to the MJCF. `standing_height` is the base's
    /// when the robot touches the floor in its default pose.
    pub fn write(&self, robot_path: &str, standing_height: f64) -> Result<String> {
        let mut writer = Writer { draft: self, text: String::new() };
        writer.comment(
            "",
            &format!("From {}. A comment marks each value that is not from there.", self.origin),
        );
        writer.robot(robot_path);
        writer.action();
        writer.observation();
        writer.episode(standing_height);
        let text = format!("{MARK}{}\n{}", checksum(&writer.text), writer.text);
        Task::parse(&text).map_err(|error| {
            // The line is one of a file that is never written.
            let error = error.to_string();
            let cause = error.strip_prefix("line ").and_then(|it| it.split_once(": "));
            anyhow!("{} gives no valid task: {}", self.origin, cause.map_or(&*error, |it| it.1))
        })?;
        Ok(text)
    }
}

impl Writer<'_> {
    /// Breaks the line after `gap`, where it would grow too long.
    fn wrap(&mut self, first: &str, further: &str, text: &str, gap: &str) {
        let mut line = first.to_owned();
        let mut is_fresh = true;
        for piece in text.split_inclusive(gap) {
            if !is_fresh && line.len() + piece.trim_end().len() > WIDTH {
                self.text.extend([line.trim_end(), "\n"]);
                line = further.to_owned();
            }
            line += piece;
            is_fresh = false;
        }
        self.text.extend([line.trim_end(), "\n"]);
    }

    fn comment(&mut self, indent: &str, text: &str) {
        let text: String = text.chars().map(|c| if is_printable(c) { c } else { '?' }).collect();
        let start = format!("{indent}# ");
        self.wrap(&start, &start, &text, " ");
    }

    /// `key` begins with its indentation.
    fn entry(&mut self, key: &str, value: &str) {
        let name = key.trim_start();
        let indent = &key[..key.len() - name.len()];
        for (_, note) in self.draft.notes.iter().filter(|note| note.0 == name) {
            self.comment(indent, note);
        }
        self.wrap(&format!("{key}: "), &format!("{indent}  "), value, ", ");
    }

    fn robot(&mut self, path: &str) {
        let draft = self.draft;
        self.entry("robot", &quoted(path));
        if !draft.robot.has_floor {
            self.comment("", "From the MJCF: it has no floor.");
            self.entry("add_floor", "true");
        }
        self.entry("timestep", &number(draft.timestep_s));
        self.entry("decimation", &draft.decimation.to_string());
        if draft.is_implicit {
            self.comment("", "By convention: implicit damping, as stiff servos need in MuJoCo.");
            self.entry("integrator", "implicitfast");
        }
        self.entry("joints", &self.names(&draft.all()));
        self.entry("default_pose", &list(&draft.default_pose));
        self.entry("kp", &numbers(&draft.kp));
        self.entry("kd", &numbers(&draft.kd));
        if draft.has_torque_limits() {
            self.entry("torque_limit", &numbers(&draft.torque_limit));
        }
    }

    fn names(&self, places: &[usize]) -> String {
        let name = |&at: &usize| quoted(&self.draft.robot.joints[self.draft.joints[at]].name);
        bracketed(places.iter().map(name).collect())
    }

    fn action(&mut self) {
        let (draft, action) = (self.draft, &self.draft.action);
        self.entry("action", "");
        if action.joints != draft.all() {
            self.wrap("  joints: ", "    ", &self.names(&action.joints), ", ");
        }
        self.entry("  scale", &numbers(&action.scale));
        for (key, bounds) in [("  clip", &action.clip), ("  target_clip", &action.target_clip)] {
            if let Some(clip) = clip(bounds) {
                self.entry(key, &clip);
            }
        }
        if draft.modes.contains(&Mode::Velocity) {
            let word = |&mode: &Mode| if mode == Mode::Position { "position" } else { "velocity" };
            self.entry(
                "  mode",
                &bracketed(draft.modes.iter().map(|it| word(it).into()).collect()),
            );
        }
        if draft.imu_position != [0.0; 3] {
            self.entry("imu_position", &list(&draft.imu_position));
        }
    }

    fn observation(&mut self) {
        self.entry("observation", "");
        for input in &self.draft.inputs {
            if let Some(name) = &input.name {
                self.entry("- input", &quoted(name));
            }
            self.input(input);
        }
    }

    fn input(&mut self, input: &Input) {
        let shared = Some(input.terms[0].history);
        let shared = shared.filter(|&it| input.terms.iter().all(|term| term.history == it));
        if input.terms.iter().any(|term| term.history.length > 1) {
            self.comment("  ", "By convention: how the history is laid out and filled at first.");
        }
        self.entry("  terms", "");
        for term in &input.terms {
            self.wrap("  - ", "    ", &self.term(term, shared.is_none()), ", ");
        }
        if let Some(clip) = clip(&[input.clip]) {
            self.entry("  clip", &clip);
        }
        if let Some(shared) = shared.filter(|it| it.length > 1) {
            let layout = if input.is_by_step { "layout: by_step, " } else { "layout: by_term, " };
            self.entry("  history", &history(shared, layout));
        }
    }

    fn term(&self, term: &Term, has_own_history: bool) -> String {
        let mut text = format!("{{name: {}", term.quantity.name());
        let mut add = |key: &str, value: String| text.extend([", ", key, ": ", &value]);
        match &term.quantity {
            Quantity::JointPos(joints) | Quantity::JointVel(joints)
                if *joints != self.draft.all() =>
            {
                add("joints", self.names(joints));
            }
            Quantity::Clock { hz, phases, standing, standing_below } => {
                add("hz", number(*hz));
                add("phases", list(phases));
                if let Some(standing) = standing {
                    add("standing", list(standing));
                    add("standing_below", number(*standing_below));
                }
            }
            _ => {}
        }
        if term.scale.iter().any(|&scale| scale != 1.0) {
            add("scale", numbers(&term.scale));
        }
        if let Some(clip) = clip(&term.clip) {
            add("clip", clip);
        }
        if has_own_history && term.history.length > 1 {
            add("history", history(term.history, ""));
        }
        text + "}"
    }

    fn episode(&mut self, standing_height: f64) {
        let start = ((standing_height + CLEARANCE_M) * 100.0).ceil() / 100.0;
        self.entry("episode", "");
        self.comment(
            "  ",
            "From the MJCF: the feet start just above the floor, and a fall is at 45% of that.",
        );
        self.entry("  start_height", &number(start));
        self.entry("  fall_height", &number((start * FALL_SHARE * 100.0).round() / 100.0));
        let most = |high: f64| Bounds { low: -high, high };
        if self.draft.commands.is_none() {
            self.comment("  ", "By convention: the files give no ranges. Put in the training's.");
        }
        self.entry("  commands", "");
        let ranges = self.draft.commands.unwrap_or([most(1.0), most(0.5), most(1.0)]);
        for (key, range) in ["    vx", "    vy", "    yaw_rate"].into_iter().zip(ranges) {
            self.entry(key, &list(&[range.low, range.high]));
        }
        self.comment("  ", "By convention: rldb's usual trial.");
        self.text += "  seconds: 10\n  joint_noise: 0.05\n  velocity_noise: 0.1\n  \
                      command_every: 2.5\n  push_speed: 0.5\n  push_every: 2\n  fall_tilt: 1.0\n";
    }
}

fn history(history: History, layout: &str) -> String {
    let order = if history.is_newest_first { "newest_first" } else { "oldest_first" };
    let fill = if history.fills_with_first { "first" } else { "zeros" };
    format!("{{length: {}, {layout}order: {order}, fill: {fill}}}", history.length)
}
