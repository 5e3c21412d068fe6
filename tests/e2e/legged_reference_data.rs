//! Public walking policies, against the runs of a reference runner in Python.

use std::path::{Path, PathBuf};

use rldb_arrays::Arrays;
use rldb_env::mujoco::State;
use rldb_env::robot::{Request, Robots};
use rldb_env::{Environments, Order, Slot};
use rldb_policy::internal::{Backends, ModelFile, ModelOptions, Plan};
use rldb_tests::{Sandbox, models, reference_data};

fn legged() -> PathBuf {
    reference_data().join("legged")
}

fn rows_of(table: &str) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(legged().join(table)).unwrap();
    text.lines().skip(1).map(|row| row.split('\t').map(String::from).collect()).collect()
}

/// The model, and the task as `--env`.
fn arguments(policy: &str) -> String {
    format!("'{0}/policy.onnx' --env '{0}/task.yaml'", legged().join(policy).display())
}

/// A golden run, and its task with a fixed command, no noise and no push.
struct Golden {
    folder: PathBuf,
    arrays: Arrays,
    robots: Robots,
    slots: [Slot; 1],
}

impl Golden {
    fn all() -> Vec<Golden> {
        let rows = rows_of("returns.tsv");
        assert_eq!(rows.len(), 11);
        rows.iter().map(|row| Golden::of(&legged().join(&row[0]))).collect()
    }

    fn of(folder: &Path) -> Golden {
        let mut request = Request::read(folder.join("task.yaml")).unwrap();
        let own = request.task().unwrap().episode;
        request.text.truncate(request.text.find("episode:").unwrap());
        request.text += &format!(
            "episode: {{start_height: {}, fall_height: {}, joint_noise: 0, velocity_noise: 0, \
             push_speed: 0, commands: {{vx: 0.5, vy: 0.1, yaw_rate: 0.2}}}}",
            own.start_height, own.fall_height
        );
        let mut golden = Golden {
            folder: folder.to_owned(),
            arrays: Arrays::read(&folder.join("golden.npz")).unwrap(),
            robots: Robots::open(&request, 1).unwrap(),
            slots: [Slot { order: Order::Reset { seed: 0 }, ..Slot::default() }],
        };
        golden.robots.advance(&mut golden.slots).unwrap();
        golden.slots[0].order = Order::Step;
        golden
    }

    /// Playground's solver stops so early that a last digit grows to centimetres in 50 steps.
    fn is_chaotic(&self) -> bool {
        self.folder.file_name().unwrap().to_string_lossy().starts_with("playground")
    }

    fn row(&self, key: &str, step: usize) -> Vec<f64> {
        let all = self.arrays.get(key).unwrap().unwrap();
        let width = all.shape()[1..].iter().product();
        all.iter_f64().skip(step * width).take(width).collect()
    }

    #[track_caller]
    fn assert_near(&self, key: &str, step: usize, ours: &[f64], tolerance: f64) {
        let theirs = self.row(key, step);
        assert_eq!(ours.len(), theirs.len());
        let gap = ours.iter().zip(theirs).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        assert!(gap <= tolerance, "{key} is off by {gap} at step {step} of {:?}", self.folder);
    }

    #[track_caller]
    fn assert_pose(&mut self, step: usize, tolerance: f64) {
        let qpos = self.robots.state(0, State::Qpos).to_vec();
        self.assert_near("qpos", step, &qpos, tolerance);
    }
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn the_golden_states_give_the_golden_observations() {
    for mut golden in Golden::all() {
        for step in 0..50 {
            for (part, key) in [(State::Qpos, "qpos"), (State::Qvel, "qvel")] {
                let row = golden.row(key, step);
                golden.robots.state(0, part).copy_from_slice(&row);
            }
            golden.robots.observe_again(0, &mut golden.slots[0]);
            golden.assert_near("observations", step, &golden.slots[0].observation, 1e-5);
            golden.slots[0].action = golden.row("actions", step);
            golden.robots.advance(&mut golden.slots).unwrap();
        }
    }
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn the_golden_actions_give_the_golden_poses_and_returns() {
    for mut golden in Golden::all().into_iter().filter(|golden| !golden.is_chaotic()) {
        let mut earned = 0.0;
        for step in 0..50 {
            golden.assert_pose(step, 1e-8);
            golden.assert_near("return_so_far", step, &[earned], 1e-8);
            golden.slots[0].action = golden.row("actions", step);
            golden.robots.advance(&mut golden.slots).unwrap();
            earned += golden.slots[0].reward;
        }
    }
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn each_policy_follows_its_golden_run_in_closed_loop_on_native() {
    for mut golden in Golden::all().into_iter().filter(|golden| !golden.is_chaotic()) {
        let path = golden.folder.join("policy.onnx").display().to_string();
        let model = ModelFile::read(&path, &ModelOptions::default()).unwrap();
        let mut policy = Backends::default().load(&model, &Plan::default()).unwrap();
        assert_eq!(policy.backend.id.name, "native");
        let mut observed = Vec::new();
        for step in 0..50 {
            golden.assert_pose(step, if step <= 10 { 1e-4 } else { 1e-2 });
            // The whole episode so far is given again, which rebuilds a recurrent policy's state.
            observed.extend(&golden.slots[0].observation);
            let rows =
                vec![(0, models::floats(&[step + 1, observed.len() / (step + 1)], &observed))];
            let actions = policy.act_on_rows(&rows, &vec![false; step + 1], true).unwrap();
            golden.slots[0].action = actions[0].1.take(0, &[step]).unwrap().iter_f64().collect();
            golden.robots.advance(&mut golden.slots).unwrap();
        }
    }
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn each_policy_earns_its_mean_return_within_2_percent_and_hardly_falls() {
    for row in rows_of("returns.tsv") {
        let line = format!("rldb evaluate {} --n-episodes 40 --backend native", arguments(&row[0]));
        let record = Sandbox::default().run(&line).exits(0).only("evaluation");
        let number = |column: usize| row[column].parse::<f64>().unwrap();
        let (mean, standing) = (&record["mean_reward"], &record["locomotion"]["standing_reward"]);
        assert!((mean.as_f64().unwrap() / number(3) - 1.0).abs() < 0.02, "{row:?}: {mean}");
        // The table's is over all commands, and ours over these seeds', with a standard error of 0.27.
        assert!((standing.as_f64().unwrap() - number(6)).abs() < 0.55, "{row:?}: {standing}");
        // On one of these seeds the runner's G1 of Playground falls too, if a last digit is changed.
        let most_falls = u64::from(row[0].starts_with("playground"));
        assert!(record["failures"].as_u64().unwrap() <= most_falls, "{row:?}");
        assert_eq!(record["warnings"][0], serde_json::Value::Null);
    }
}

/// `scripts/figures legged` has every row of the study. These two are the steadiest.
#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn a_delay_costs_what_it_did_in_the_study() {
    let study = rows_of("study/study.tsv");
    for (policy, ms) in [("rl_gym_g1", 30), ("mjlab_anymal_c", 20)] {
        let row = study.iter().find(|row| row[0] == policy && row[1] == format!("delay{ms}"));
        let line = format!("rldb evaluate {} --n-episodes 20 --delay-ms {ms}", arguments(policy));
        let record = Sandbox::default().run(&line).exits(0).only("evaluation");
        let gap = record["mean_reward"].as_f64().unwrap() - row.unwrap()[3].parse::<f64>().unwrap();
        assert!(gap.abs() < 0.02, "{policy}: {gap}");
    }
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn no_damaged_model_of_the_study_passes() {
    let damaged = rldb_tests::files_under(&legged().join("study"), ".onnx");
    assert_eq!(damaged.len(), 5);
    for model in damaged {
        let name = model.file_name().unwrap().to_str().unwrap();
        let policy = arguments(name.split('.').next().unwrap());
        // With fewer than 60 episodes nothing passes, so each must show its harm.
        let line = format!("rldb compare {policy} '{}' --n-episodes 12", model.display());
        let record = Sandbox::default().run(&line).exits(1).only("comparison");
        let loss = -record["reward"]["mean_difference"].as_f64().unwrap();
        let loses = loss > record["reward"]["tolerance"].as_f64().unwrap();
        assert!(record["verdict"] == "fail" || loses, "{name}: {}", record["recommendation"]);
    }
}
