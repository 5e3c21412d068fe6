//! `rldb_controller`, fed the sensor values of golden runs in another joint order than the task's.

use std::path::Path;

use rldb_arrays::Arrays;
use rldb_policy::Policy;
use rldb_task::{Drive, Task};
use rldb_tests::in_repository;

use crate::{BACKENDS, Program, assert_near, rows_of};

/// The task in `folder`, which scales all actions by 0.25 and clips none.
fn task_in(folder: &Path) -> Task {
    Task::parse(&std::fs::read_to_string(folder.join("task.yaml")).unwrap()).unwrap()
}

/// `rows` are as `step.c` takes them, for these joints.
fn check(folder: &Path, joints: &[&str], rows: &[Vec<f32>], actions: &[Vec<f32>]) {
    let (program, task) = (Program::new("step.c"), task_in(folder));
    let Drive::Servos { kp, kd, torque_limit } = &task.drive else { panic!("it has no gains") };
    let targets = |action: &Vec<f32>| {
        let target = |name: &&str| {
            let at = task.joints.iter().position(|joint| joint.name == *name).unwrap();
            let position = task.default_pose[at] + 0.25 * f64::from(action[at]);
            [position, 0.0, kp[at], kd[at], torque_limit[at]].map(|value| value as f32)
        };
        Vec::from_iter(joints.iter().flat_map(target))
    };
    let files = ["task.yaml", "policy.onnx"].map(|name| folder.join(name).display().to_string());
    for backend in BACKENDS {
        let option = format!("backend={backend}");
        let arguments = [&[&*files[0], &files[1], &option], joints].concat();
        let ours = program.play_with_faults(&arguments, backend, rows);
        assert_near(&ours, &Vec::from_iter(actions.iter().map(targets)), &files[0]);
    }
}

#[test]
fn the_example_quadruped_gets_the_targets_of_observations_that_are_built_by_hand() {
    let folder = in_repository("examples/quadruped");
    let (task, logged) =
        (task_in(&folder), Arrays::read(&folder.join("policy.golden.npz")).unwrap());
    let mut policy = Policy::open(folder.join("policy.onnx")).unwrap();
    let (mut rows, mut actions) = (Vec::new(), Vec::<Vec<f32>>::new());
    for mut seen in rows_of(&logged, "observations").unwrap() {
        // No quaternion gives the logged gravity, which has noise. Mending it changes the actions.
        let length = seen[6..9].iter().map(|part| part * part).sum::<f32>().sqrt();
        seen[6..9].iter_mut().for_each(|part| *part /= length);
        actions.last().inspect(|last| seen[36..48].copy_from_slice(last));
        actions.push(policy.act(&seen).unwrap().to_vec());

        let w = ((1.0 - seen[8]) / 2.0).sqrt();
        let mut row = vec![w, -seen[7] / (2.0 * w), seen[6] / (2.0 * w), 0.0];
        row.extend(seen[3..6].iter().map(|gyro| gyro / 0.25));
        row.extend([&seen[..3], &seen[9..12]].concat());
        row.extend((0..12).rev().map(|at| seen[12 + at] + task.default_pose[at] as f32));
        row.extend((0..12).rev().map(|at| seen[24 + at] / 0.05));
        rows.push(row);
    }
    let joints = Vec::from_iter(task.joints.iter().rev().map(|joint| &*joint.name));
    check(&folder, &joints, &rows, &actions);
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn reference_data_humanoids_get_their_golden_targets() {
    for policy in ["rl_lab_g1", "rl_gym_g1"] {
        let folder = rldb_tests::reference_data().join("legged").join(policy);
        let golden = Arrays::read(&folder.join("golden.npz")).unwrap();
        let mjcf = task_in(&folder).robot_path(&folder.join("task.yaml"));
        let mjcf = std::fs::read_to_string(mjcf).unwrap();
        // MuJoCo's state has the base and then the joints, in the order of the MJCF.
        let names = mjcf.split("<joint name=\"").skip(1).filter_map(|rest| rest.split('"').next());
        let mut joints = Vec::from_iter(names.filter(|name| *name != "floating_base_joint"));
        joints.reverse();
        let [qpos, qvel, command, actions] =
            ["qpos", "qvel", "command", "actions"].map(|key| rows_of(&golden, key).unwrap());
        let sensors = |(qpos, qvel): (&Vec<f32>, &Vec<f32>)| {
            let mut row = [&qpos[3..7], &qvel[3..6], &[f32::NAN; 3], &command.concat()].concat();
            row.extend(qpos[7..].iter().rev().chain(qvel[6..].iter().rev()));
            row
        };
        check(&folder, &joints, &Vec::from_iter(qpos.iter().zip(&qvel).map(sensors)), &actions);
    }
}
