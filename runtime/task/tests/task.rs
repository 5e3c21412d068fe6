//! The task file and its controller, with no simulator.

use std::sync::Arc;

use rldb_task::{Controller, Sensors, Task};

const ALL_OF_THE_FORMAT: &str = "\
robot: robot.xml
add_floor: true
timestep: 5e-3
decimation: 4
integrator: euler
joints: [hip, neck, wheel]
default_pose: [0.5, 0.25, 1]
kp: [20, 5, 0]
kd: 0.5
torque_limit: [10, .inf, 3]
action:
  joints: [wheel, hip]
  mode: [velocity, position]
  scale: [10, 0.5]
  clip: 2
  target_clip: {low: [-15, 0], high: .inf}
observation:
- input: body
  terms:
  - {name: joint_pos, joints: [neck, hip], scale: 2, clip: {high: 3}}
  - {name: last_action, history: {length: 2, order: newest_first, fill: zeros}}
- input: past
  terms:
  - {name: joint_vel, joints: [wheel]}
  - {name: clock, hz: 12.5, phases: [0], standing: [7]}
  clip: 5
  history: {length: 2, layout: by_step, order: oldest_first, fill: first}
episode:
  start_height: 0.3
  fall_height: 0.1
  commands: {vx: [-1, 1], vy: 0, yaw_rate: [0, 1]}
  sensor_noise: {gravity: 0.05}
  friction: [0.5, 1.5]
  payload: [0, 2]
";

fn controller() -> Controller {
    Controller::new(Arc::new(Task::parse(ALL_OF_THE_FORMAT).unwrap()))
}

fn sensors(angle: f64, speed: f64) -> Sensors {
    Sensors { joint_pos: vec![angle; 3], joint_vel: vec![speed; 3], ..Sensors::default() }
}

const WALK: [f64; 3] = [1.0, 0.0, 0.0];

#[test]
fn each_term_has_its_own_joints_clip_and_history() {
    let mut controller = controller();
    let first = [1.5, 1.0, 0.0, 0.0, 0.0, 0.0, 4.0, 0.0, 4.0, 0.0];
    assert_eq!(controller.observe(&sensors(1.0, 4.0), WALK), first);
    controller.act(&[1.0, 9.0]);
    let second = [3.0, 3.0, 1.0, 2.0, 0.0, 0.0, 4.0, 0.0, 5.0, 1.0];
    assert_eq!(controller.observe(&sensors(2.0, 6.0), WALK), second);
    assert_eq!(controller.observe(&sensors(2.0, 6.0), [0.0; 3])[9], 5.0);
    controller.reset();
    assert_eq!(controller.observe(&sensors(1.0, 4.0), WALK), first);
}

#[test]
fn a_joint_that_is_not_driven_is_held_and_targets_are_clipped() {
    let mut controller = controller();
    assert_eq!(controller.targets(), [0.5, 0.25, 0.0]);
    assert_eq!(controller.act(&[1.0, 9.0]), [1.5, 0.25, 10.0]);
    assert_eq!(controller.act(&[-2.0, -2.0]), [0.0, 0.25, -15.0]);
    assert!(controller.act(&[f64::NAN, 0.0])[2].is_nan());
}

#[test]
fn a_tick_that_the_policy_missed_moves_the_clock_and_not_the_history() {
    let mut controller = controller();
    controller.observe(&sensors(1.0, 1.0), WALK);
    controller.act(&[0.0; 2]);
    controller.observe(&sensors(1.0, 2.0), WALK);
    controller.skip();
    let past = controller.observe(&sensors(1.0, 3.0), WALK)[6..].to_vec();
    assert_eq!((past[0], past[2]), (1.0, 3.0));
    assert!(past[3].abs() < 1e-12);
}

#[test]
fn a_tick_allocates_nothing() {
    let (mut controller, sensors) = (controller(), sensors(1.0, 1.0));
    let before = rldb_fuzz::heap::allocations();
    controller.observe(&sensors, WALK);
    controller.act(&[0.0; 2]);
    controller.reset();
    assert_eq!(rldb_fuzz::heap::allocations(), before);
}

#[test]
fn each_mistake_is_named_with_its_line() {
    for (right, wrong, complaint) in [
        ("decimation", "decimatoin", "line 4: 'decimatoin' is no key of the task; use one of"),
        ("decimation: 4", "decimation: 2.5", "line 4: decimation is 2.5; make it a whole number"),
        ("5e-3", "0,005", "line 3: timestep is '0,005'; make it a number such as"),
        ("kd: 0.5", "kd: 0.5\nkd: 1", "line 10: the task has 'kd' twice"),
        ("kd: 0.5", "kd:", "line 9: kd is empty"),
        ("kd: 0.5", "", "line 1: the task has no 'kd'"),
        ("kd: 0.5", "kd: \u{2212}1", "line 9: kd is '\\u{2212}1'"),
        ("kd: 0.5", "kd: .nan", "line 9: kd is NaN"),
        ("kd: 0.5", "actuators: [a, b, c]", "line 8: kp does nothing beside actuators"),
        ("[20, 5, 0]", "[20, 5]", "line 8: kp is a list of 2; make it a list of 3"),
        ("[hip, neck, wheel]", "[hip, neck,\n hip]", "line 7: joints has 'hip' twice"),
        ("[wheel, hip]", "[wheel, knee]", "line 12: 'knee' is not among the task's joints"),
        ("clip: 2", "clip: [-1, 1]", "Unequal ends are written {low: -1, high: 2}"),
        ("  scale: [10", "\tscale: [10", "line 14: it is not YAML"),
        ("name: joint_vel", "name: height_scan", "line 24: name is 'height_scan'; make it one of"),
        ("joints: [wheel]}", "hz: 1}", "line 24: 'hz' is no key of joint_vel"),
        ("joints: [wheel]}", "history: {}}", "line 24: history of one term cannot go with"),
        ("order: oldest_first, ", "", "line 27: history has no 'order'"),
        ("input: past", "input: body", "line 22: observation has the input 'body' twice"),
        ("vx: [-1, 1]", "vx: [1, -1]", "line 31: vx runs from 1 down to -1"),
        ("fall_height: 0.1", "fall_height: 0.4", "line 30: fall_height is not below start_height"),
        ("payload: [0, 2]", "fall_tilt: 60", "line 34: fall_tilt is 60; make it a number from"),
        ("payload: [0, 2]", "seconds: 1e9", "line 34: seconds is over the limit of 1000000 steps"),
    ] {
        assert!(ALL_OF_THE_FORMAT.contains(right), "{right}");
        let error = Task::parse(&ALL_OF_THE_FORMAT.replacen(right, wrong, 1)).unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}

#[test]
fn fuzz_task_files() {
    let seeds = [ALL_OF_THE_FORMAT, include_str!("../../../tests/fixtures/robot/task.yaml")];
    let tokens: &[&[u8]] =
        &[b".inf", b".nan", b"-", b"1000", b"1e300", b"&a ", b"*a", b"[]", b"{}"];
    rldb_fuzz::Target::new("task files").tokens(tokens).bytes(&seeds, |bytes| {
        let Ok(task) = Task::parse(&String::from_utf8_lossy(bytes)) else { return false };
        let (joints, actions) = (vec![0.5; task.joints.len()], vec![1.0; task.action.joints.len()]);
        let width: usize = task.inputs.iter().map(|input| input.width()).sum();
        let sensors =
            Sensors { joint_pos: joints.clone(), joint_vel: joints, ..Sensors::default() };
        let mut controller = Controller::new(Arc::new(task));
        for _ in 0..2 {
            let observation = controller.observe(&sensors, WALK);
            assert!(observation.len() == width && observation.iter().all(|it| it.is_finite()));
            assert!(controller.act(&actions).iter().all(|target| target.is_finite()));
        }
        true
    });
}
