//! Sensor values in, joint targets out, on a robot of two joints whose results can be worked by hand.

use rldb_onnx::build::{Builder, Value, dims};
use rldb_onnx::metadata;
use rldb_policy::DataType::F32;
use rldb_policy::ErrorKind::{self, Argument, NotFinite, Task};
use rldb_policy::{Controller, JointTarget, Options, Quaternion, Result, Sensors};
use rldb_tests::{Sandbox, models};

use crate::{assert_refused, without_allocating};

const GAINS: &str = "kp: [20, 30]\nkd: [1, 2]";
const GRAVITY: &str = "{terms: [{name: gravity}]}";
const JOINTS: [&str; 2] = ["wheel", "hip"];

const UPRIGHT: Sensors<'_> = Sensors {
    orientation: Quaternion { w: 1.0, x: 0.0, y: 0.0, z: 0.0 },
    gyro: [0.0; 3],
    linear_velocity: None,
    joint_positions: &[9.0, 1.0],
    joint_speeds: &[4.0, 8.0],
};

fn open(
    [drive, observation]: [&str; 2],
    model: &Builder,
    joints: &[&str],
    options: &[(&str, &str)],
) -> Result<Controller> {
    let sandbox = Sandbox::default();
    sandbox.model("model.onnx", model);
    let task = format!(
        "robot: absent.xml\ntimestep: 0.0625\ndecimation: 4\njoints: [hip, wheel]\n\
         default_pose: [0.5, 0]\naction: {{scale: 2, mode: [position, velocity]}}\n\
         observation: {observation}\n{drive}\n\
         episode: {{start_height: 1, fall_height: 0.1, commands: {{vx: 0, vy: 0, yaw_rate: 0}}}}"
    );
    sandbox.write("task.yaml", task);
    let (task, model) = (sandbox.path("task.yaml"), sandbox.path("model.onnx"));
    Controller::open_with(task, model, joints, &Options::from_pairs(options)?)
}

/// Each of its two actions is the sum of the observation.
fn summing(width: usize) -> Builder {
    let mut model = Builder::new(17);
    model.input("obs", F32, dims(&format!("batch,{width}")));
    let ones = model.weight(&models::floats(&[width, 2], &vec![1.0; 2 * width]));
    model.node("MatMul", &["obs", &ones], &["actions"], &[]);
    model.output("actions", F32, dims("batch,2"));
    model
}

#[test]
fn joints_are_mapped_by_name_and_one_that_the_task_lacks_is_free() {
    let terms = "{terms: [{name: joint_pos, joints: [hip]}, {name: joint_vel}]}";
    let names = ["wheel", "neck", "hip"];
    let mut robot = open([GAINS, terms], &models::linear("batch,"), &names, &[]).unwrap();
    assert!(robot.policy().warnings()[0].message.contains("does not list neck"));
    assert_eq!((robot.period_s(), robot.default_pose()[2].position), (0.25, 0.5));
    let (joint_positions, joint_speeds) = (&[9.0, f32::NAN, 1.5], &[4.0, f32::NAN, 2.0]);
    let sensors = Sensors { joint_positions, joint_speeds, ..UPRIGHT };
    let target = |position, speed, kp, kd| JointTarget {
        position,
        speed,
        kp,
        kd,
        torque_limit: f32::INFINITY,
    };
    assert_eq!(
        without_allocating(|| robot.step(&sensors, [0.0; 3])).unwrap(),
        [target(0.0, -12.0, 0.0, 2.0), JointTarget::default(), target(6.5, 0.0, 20.0, 1.0)]
    );
    assert_eq!((robot.observation(), robot.action()), (&[1.0, 2.0, 4.0][..], &[3.0, -6.0][..]));
}

#[test]
fn a_refused_step_leaves_the_history_the_clock_and_the_last_action() {
    let terms = "{terms: [{name: command, clip: 2e38}, {name: base_ang_vel, clip: 1}, \
                 {name: last_action}, {name: clock, hz: 1, phases: [0]}], \
                 history: {length: 2, layout: by_step, order: oldest_first, fill: first}}";
    let [mut calm, mut troubled] =
        [(); 2].map(|()| open([GAINS, terms], &summing(18), &JOINTS, &[]).unwrap());
    let zeros = Quaternion::from_wxyz([0.0; 4]);
    let faults = [
        (Sensors { gyro: [0.0, f32::INFINITY, 0.0], ..UPRIGHT }, [0.0; 3], NotFinite, "gyro"),
        (Sensors { joint_speeds: &[0.0, f32::NAN], ..UPRIGHT }, [0.0; 3], NotFinite, "'hip'"),
        (Sensors { joint_speeds: &[0.0], ..UPRIGHT }, [0.0; 3], Argument, "1 speeds"),
        (Sensors { orientation: zeros, ..UPRIGHT }, [0.0; 3], Argument, "length is 0"),
        (UPRIGHT, [f32::NAN; 3], NotFinite, "command"),
        (UPRIGHT, [2e38; 3], NotFinite, "the policy gave"),
        (UPRIGHT, [1e38, 0.0, 0.0], NotFinite, "float32 cannot hold"),
    ];
    let mut first = Vec::new();
    for step in 0..4 {
        for (sensors, mut command, kind, part) in faults {
            // At the first step the history repeats the command, which doubles the sum.
            command[0] *= if step > 0 && command[0] == 1e38 { 2.0 } else { 1.0 };
            let refused = without_allocating(|| troubled.step(&sensors, command).map(drop));
            assert_refused(refused, kind, part);
        }
        let command = [step as f32 + 1.0, 0.0, 0.0];
        assert_eq!(
            troubled.step(&UPRIGHT, command).unwrap(),
            calm.step(&UPRIGHT, command).unwrap()
        );
        assert_eq!(troubled.observation(), calm.observation());
        first.extend(calm.observation().iter().filter(|_| step == 0));
    }
    without_allocating(|| calm.reset()).unwrap();
    calm.step(&UPRIGHT, [1.0, 0.0, 0.0]).unwrap();
    assert_eq!(calm.observation(), first as Vec<f32>);
}

#[test]
fn a_quaternion_in_the_wrong_order_is_caught_at_the_first_step() {
    let with = |options| open([GAINS, GRAVITY], &summing(3), &JOINTS, options).unwrap();
    let swapped = Sensors { orientation: Quaternion::from_xyzw([1.0, 0.0, 0.0, 0.0]), ..UPRIGHT };
    let mut robot = with(&[]);
    assert_refused(robot.step(&swapped, [0.0; 3]), Argument, "leans 3.14 rad");
    // This one pitches the nose down by 0.57 rad, and is a little too long.
    let orientation = Quaternion::from_xyzw([0.0, 0.28 * 1.01, 0.0, 0.96 * 1.01]);
    robot.step(&Sensors { orientation, ..UPRIGHT }, [0.0; 3]).unwrap();
    let gaps = robot.observation().iter().zip([0.5376, 0.0, -0.8432]).map(|(a, b)| (a - b).abs());
    assert!(gaps.fold(0.0, f32::max) < 1e-6, "{:?}", robot.observation());
    robot.step(&swapped, [0.0; 3]).unwrap();
    robot.reset().unwrap();
    assert!(robot.step(&swapped, [0.0; 3]).is_err());
    with(&[("start_tilt", "4")]).step(&swapped, [0.0; 3]).unwrap();
}

#[test]
fn the_tasks_inputs_go_to_the_policys_by_name() {
    let mut model = Builder::new(17);
    model.input("a", F32, dims("batch,1"));
    model.input("b", F32, dims("batch,1"));
    model.node("Concat", &["a", "b"], &["actions"], &[("axis", Value::Int(1))]);
    model.output("actions", F32, dims("batch,2"));
    let terms = "[{input: b, terms: [{name: joint_vel, joints: [hip]}]}, \
                 {input: a, terms: [{name: joint_vel, joints: [wheel]}]}]";
    let mut robot = open([GAINS, terms], &model, &JOINTS, &[]).unwrap();
    robot.step(&UPRIGHT, [0.0; 3]).unwrap();
    assert_eq!(robot.action(), [4.0, 8.0]);
    let misnamed = terms.replace("input: a", "input: c");
    assert_refused(open([GAINS, &misnamed], &model, &JOINTS, &[]), Task, "no input 'c'");

    let flat = [GAINS, "{terms: [{name: joint_vel}]}"];
    assert_refused(open(flat, &model, &JOINTS, &[]), Task, "nothing for input 'a'");
    model.metadata(metadata::OBSERVATION_ROW, "b\na");
    let mut robot = open(flat, &model, &JOINTS, &[]).unwrap();
    robot.step(&UPRIGHT, [0.0; 3]).unwrap();
    assert_eq!(robot.action(), [4.0, 8.0]);
}

#[test]
fn what_does_not_fit_is_refused_at_once() {
    let (task, mut model) = ([GAINS, GRAVITY], summing(3));
    assert_refused(open(task, &summing(4), &JOINTS, &[]), Task, "line 7: the observation has 3");
    assert_refused(open(task, &model, &["hip"], &[]), Task, "'wheel' is not among your joints");
    assert_refused(open(task, &model, &["hip", "wheel", "hip"], &[]), Argument, "twice");
    assert_refused(open(task, &models::accumulator(), &JOINTS, &[]), Task, "drives 2 joints");
    assert_refused(open(task, &models::masked_choice(), &JOINTS, &[]), Task, "discrete");
    assert_refused(open(task, &model, &JOINTS, &[("kp", "1")]), ErrorKind::Option, "has the gains");
    assert_refused(Controller::open("absent.yaml", "x", &JOINTS), Task, "absent.yaml");

    let mut moving =
        open([GAINS, "{terms: [{name: base_lin_vel}]}"], &model, &JOINTS, &[]).unwrap();
    assert!(moving.needs_linear_velocity());
    assert_refused(moving.step(&UPRIGHT, [0.0; 3]), Argument, "linear velocity");

    let mut faster = summing(3);
    faster.metadata(metadata::FREQUENCY_HZ, "50");
    let slowed = open(task, &faster, &JOINTS, &[]).unwrap();
    assert!(slowed.policy().warnings().iter().any(|it| it.message.contains("steps at 4.0 Hz")));

    model.metadata(metadata::JOINT_NAMES, "wheel,hip");
    let reordered = open(task, &model, &JOINTS, &[]).unwrap();
    assert!(reordered.policy().warnings()[0].message.contains("the policy's order"));
}

#[test]
fn gains_that_lie_in_the_mjcf_must_be_given() {
    let with = |options| open(["actuators: [a, b]", GRAVITY], &summing(3), &JOINTS, options);
    assert_refused(with(&[]), Task, "the options kp and kd");
    assert_refused(with(&[("kp", "1,2,3"), ("kd", "1")]), ErrorKind::Option, "your 2 joints");
    assert_refused(with(&[("kp", "1"), ("kd", "-1")]), ErrorKind::Option, "kd needs");
    let robot = with(&[("kp", "7"), ("kd", "3,4")]).unwrap();
    assert!(robot.policy().warnings().iter().any(|it| it.message.contains("ctrlrange")));
    assert_eq!(
        Vec::from_iter(robot.default_pose().iter().map(|it| [it.kp, it.kd])),
        [[0.0, 3.0], [7.0, 4.0]]
    );
}
