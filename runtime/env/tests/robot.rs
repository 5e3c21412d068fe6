//! A box with two arms, in the real MuJoCo.

use std::path::Path;

use rldb_env::mujoco::State;
use rldb_env::robot::{Request, Robots};
use rldb_env::{Environments, Order, Slot};

struct Bench {
    robots: Robots,
    slots: [Slot; 1],
}

impl Bench {
    /// The fixture's task, with each first text replaced by its second.
    fn with(changes: &[(&str, &str)]) -> Bench {
        let path =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/robot/task.yaml");
        let mut request = Request::read(path).unwrap();
        for (old, new) in changes {
            assert!(request.text.contains(old), "{old}");
            request.text = request.text.replace(old, new);
        }
        let mut bench =
            Bench { robots: Robots::open(&request, 1).unwrap(), slots: Default::default() };
        bench.reset(0);
        bench
    }

    fn reset(&mut self, seed: u64) {
        self.slots[0].order = Order::Reset { seed };
        self.robots.advance(&mut self.slots).unwrap();
    }

    fn step(&mut self, action: &[f64], physics_delay: u64) -> &Slot {
        let slot = &mut self.slots[0];
        (slot.order, slot.action, slot.physics_delay) =
            (Order::Step, action.to_vec(), physics_delay);
        self.robots.advance(&mut self.slots).unwrap();
        &self.slots[0]
    }

    fn qpos(&mut self) -> Vec<f64> {
        self.robots.state(0, State::Qpos).to_vec()
    }

    /// Every observation of an episode of one action.
    fn play(&mut self, seed: u64) -> Vec<f64> {
        self.reset(seed);
        (0..50).flat_map(|_| self.step(&[1.0, -1.0], 0).observation.clone()).collect()
    }
}

const COMMAND: &str = "- {name: command}";

#[test]
fn a_delay_holds_the_earlier_target_to_the_physics_step_and_not_the_last_action() {
    let mut late = Bench::with(&[(COMMAND, "- {name: last_action}")]);
    assert_eq!(late.step(&[1.0, -1.0], 5).observation, [1.0, -1.0]);
    assert_eq!(late.step(&[0.5, 2.0], 5).observation, [0.5, 2.0]);
    late.step(&[0.0, 0.0], 5);
    let mut by_hand = Bench::with(&[("decimation: 4", "decimation: 1")]);
    for (action, physics_steps) in [([0.0, 0.0], 5), ([1.0, -1.0], 4), ([0.5, 2.0], 3)] {
        (0..physics_steps).for_each(|_| _ = by_hand.step(&action, 0));
    }
    assert_eq!(late.qpos(), by_hand.qpos());
}

#[test]
fn an_episode_depends_on_its_seed_and_on_no_earlier_one() {
    let varied =
        "seconds: 1\n  friction: [0.5, 2]\n  payload: [0, 9]\n  sensor_noise: {joint_vel: 1}";
    let changes =
        [(COMMAND, "- {name: joint_vel}\n  - {name: base_lin_vel}"), ("seconds: 1", varied)];
    let (mut fresh, mut used) = (Bench::with(&changes), Bench::with(&changes));
    let other = used.play(1);
    assert_eq!(used.play(2), fresh.play(2));
    assert_ne!(other, fresh.play(2));
}

#[test]
fn noise_reaches_only_its_own_sensor_and_moves_no_command() {
    let terms = (COMMAND, "- {name: command}\n  - {name: gravity}");
    let noise = ("seconds: 1", "seconds: 1\n  sensor_noise: {gravity: 0.1}");
    let (clean, noisy) = (Bench::with(&[terms]).play(3), Bench::with(&[terms, noise]).play(3));
    let largest = |columns: std::ops::Range<usize>| {
        let places = (0..clean.len()).filter(|at| columns.contains(&(at % 6)));
        places.map(|at| (clean[at] - noisy[at]).abs()).fold(0.0, f64::max)
    };
    assert_eq!(largest(0..3), 0.0);
    assert!((0.09..0.1001).contains(&largest(3..6)));
}

#[test]
fn half_the_friction_lets_a_pushed_box_slide_twice_as_far() {
    let slide = |factor: &str| {
        let episode = format!("velocity_noise: 0\n  friction: {factor}\n  push_speed: 0");
        let mut bench = Bench::with(&[("push_speed: 0.1", &episode)]);
        bench.robots.state(0, State::Qvel)[0] = 1.0;
        (0..50).for_each(|_| _ = bench.step(&[0.0; 2], 0));
        bench.qpos()[0]
    };
    // It slides v^2 / (2 mu g).
    assert!((slide("1") - 0.102).abs() < 0.01 && (slide("0.5") - 0.204).abs() < 0.02);
}

#[test]
fn a_payload_makes_the_arms_move_the_base_less() {
    let recoil = |kg: &str| {
        let episode = format!("start_height: 9\n  velocity_noise: 0\n  payload: {kg}");
        let mut bench = Bench::with(&[("start_height: 0.05", &episode)]);
        (0..10).for_each(|_| _ = bench.step(&[2.0; 2], 0));
        bench.qpos()[0].abs()
    };
    assert!(recoil("45") < 0.2 * recoil("0"));
}

#[test]
fn a_held_joint_keeps_its_pose_and_the_mjcfs_own_servos_take_targets() {
    let only_right = ("{scale: 0.5}", "{scale: 0.5, joints: [right]}");
    let own = ("kp: 20\nkd: 0.5", "actuators: [left servo, right servo]");
    for changes in [&[only_right][..], &[only_right, own]] {
        let mut bench = Bench::with(changes);
        (0..18).for_each(|_| _ = bench.step(&[1.0], 0));
        let angles = &bench.qpos()[7..];
        assert!((angles[0] - 0.1).abs() < 0.01 && (angles[1] - 0.4).abs() < 0.01, "{angles:?}");
    }
}

#[test]
fn saturation_is_counted_at_each_physics_step_for_the_joints_that_have_a_limit() {
    let mut bench = Bench::with(&[("kd: 0.5", "kd: 0.5\ntorque_limit: [0.01, .inf]")]);
    let gait = bench.step(&[1.0; 2], 0).gait.unwrap();
    assert_eq!((gait.saturated_torques, gait.limited_torques), (4, 4));
}

#[test]
fn a_state_or_a_target_that_blows_up_is_a_fall_and_the_next_episode_is_sound() {
    let mut bench = Bench::with(&[(COMMAND, "- {name: joint_vel}")]);
    let before = bench.play(0);
    for action in [1e9, 1e30] {
        bench.reset(0);
        let slot = bench.step(&[action; 2], 0);
        assert!(slot.terminated && slot.reward == 0.0 && slot.gait.unwrap().blew_up);
    }
    assert_eq!(bench.play(0), before);
}
