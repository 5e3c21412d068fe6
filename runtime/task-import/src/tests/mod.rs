//! Each converter against small files in its ecosystem's form, read back as a task.

mod fuzz;
mod isaac_lab;
mod mjlab;
mod rl_sar;
mod unitree;

use anyhow::Result;
use rldb_task::{Bounds, Drive, Task};

use crate::{Config, Joint, Policy, Robot, draft};

macro_rules! fixture {
    ($name:literal) => {
        include_str!(concat!("../../../../tests/fixtures/task_import/", $name))
    };
}

const DEPLOY: &str = fixture!("deploy.yaml");
const GYM: &str = fixture!("gym.yaml");
const SAR_BASE: &str = fixture!("base.yaml");
const SAR_CONFIG: &str = fixture!("config.yaml");
const ENV: &str = fixture!("env.yaml");
const DESCRIPTORS: &str = fixture!("descriptors.yaml");

/// As on a Go2, its joints begin on the left and its actuators on the right.
fn biped() -> Robot {
    let joint = |name: &str, parent| Joint {
        name: format!("{name}_joint"),
        parent,
        torque_limit: 50.0,
        armature: 0.01,
        damping: 0.0,
    };
    Robot {
        file: "biped.xml".to_owned(),
        joints: vec![
            joint("left_hip", None),
            joint("left_knee", Some(0)),
            joint("right_hip", None),
            joint("right_knee", Some(2)),
        ],
        actuated: vec![2, 3, 0, 1],
        has_floor: true,
        obstacles: 0,
        base_centre: [0.02, 0.0, 0.0],
        imu: Some([0.0, 0.0, 0.1]),
    }
}

fn text_of(files: &[&str], policy: Option<&Policy>, robot: &Robot) -> Result<String> {
    let parse = |(at, text): (usize, &&str)| Config::parse(&format!("file{at}"), text);
    let configs: Vec<Config> = files.iter().enumerate().map(parse).collect::<Result<_>>()?;
    draft(&configs, policy, &mut || Ok(robot.clone()))?.write("biped.xml", 0.412)
}

fn task_on(files: &[&str], robot: &Robot) -> Task {
    Task::parse(&text_of(files, None, robot).unwrap()).unwrap()
}

fn task(files: &[&str]) -> Task {
    task_on(files, &biped())
}

#[track_caller]
fn assert_refused(files: &[&str], parts: &[&str]) {
    let error = text_of(files, None, &biped()).unwrap_err().to_string();
    assert!(parts.iter().all(|part| error.contains(part)), "{error}");
}

#[track_caller]
fn edited(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "{old}");
    text.replacen(old, new, 1)
}

fn joints(task: &Task) -> String {
    let names: Vec<_> = task.joints.iter().map(|it| it.name.trim_end_matches("_joint")).collect();
    names.join(" ")
}

/// kp, kd and the torque limits.
fn gains(task: &Task) -> [Vec<f64>; 3] {
    let Drive::Servos { kp, kd, torque_limit } = task.drive.clone() else { panic!("no servos") };
    [kp, kd, torque_limit]
}

fn between(low: f64, high: f64) -> Bounds {
    Bounds { low, high }
}

#[test]
fn the_episode_and_the_floor_come_from_the_robot_and_say_so() {
    let text = text_of(&[GYM], None, &Robot { has_floor: false, ..biped() }).unwrap();
    let task = Task::parse(&text).unwrap();
    assert_eq!((task.episode.start_height, task.episode.fall_height), (0.42, 0.19));
    assert!(task.adds_floor);
    for key in
        ["add_floor", "joints", "torque_limit", "observation", "  start_height", "  commands"]
    {
        let before = text.split(&format!("\n{key}:")).next().unwrap();
        assert!(before.lines().last().unwrap().trim().starts_with('#'), "{key} in {text}");
    }
}

#[test]
fn a_joint_that_no_file_mentions_is_held_unless_it_is_passive() {
    let mut robot = biped();
    for name in ["waist", "spring"] {
        robot.joints.push(Joint { name: name.to_owned(), ..robot.joints[0].clone() });
    }
    robot.actuated.push(4);
    let task = task_on(&[GYM], &robot);
    assert_eq!(joints(&task), "right_hip right_knee left_hip left_knee waist");
    assert_eq!((task.action.joints.len(), task.inputs[0].width()), (4, 23));
    assert_eq!((gains(&task)[0][4], task.integrator), (200.0, Some("implicitfast")));
}

#[test]
fn names_and_paths_stay_text() {
    let mut robot = biped();
    let long = "a, b".repeat(40);
    let names = ["no", "1e3", "\"é\\ #: [x]\u{2028}", &long];
    robot.joints.iter_mut().zip(names).for_each(|(joint, name)| joint.name = name.to_owned());
    robot.actuated.clear();
    let config = Config::parse("a\nrobot: b", GYM).unwrap();
    let draft = draft(&[config], None, &mut || Ok(robot.clone())).unwrap();
    let task = Task::parse(&draft.write("../my robots/#1, new.xml", 0.4).unwrap()).unwrap();
    assert_eq!(joints(&task), names.join(" "));
    assert_eq!(task.robot.name, "../my robots/#1, new.xml");
}

#[test]
fn files_that_do_not_go_together_are_refused() {
    assert_refused(&[DEPLOY, GYM], &["file0 and file1", "different tools"]);
    assert_refused(&[GYM, GYM], &["same kind"]);
    assert_refused(&[SAR_BASE], &["config.yaml too"]);
    assert_refused(&["learning_rate: 0.1"], &["no kind", "deploy.yaml"]);
    assert_refused(&[""], &["no kind"]);
    assert_refused(&[&text_of(&[GYM], None, &biped()).unwrap()], &["is a task already"]);
}

#[test]
fn a_value_that_no_task_takes_is_an_error_and_no_file() {
    assert_refused(&[&edited(GYM, "[10,", "[-10,")], &["file0", "no valid task: kp is -10"]);
    assert_refused(&[&edited(GYM, "[10,", "[")], &["file0: line 5: kps is a list of 3", "of 4"]);
    assert_refused(&[&edited(GYM, "0.05", "0,05")], &["line 10: dof_vel_scale is '0,05'"]);
}
