//! The built-in environments against traces of Gymnasium itself.

use std::any::Any;
use std::path::{Path, PathBuf};

use rldb_arrays::Arrays;
use rldb_env::built_in::{self, BuiltIn};
use rldb_env::classic::{State, Task};
use rldb_env::{Order, Slot};

struct Trace {
    arrays: Arrays,
    episode: usize,
}

impl Trace {
    /// One row a step.
    fn rows(&self, key: &str) -> Vec<Vec<f64>> {
        let all = self.arrays.get(key).unwrap().unwrap().take(0, &[self.episode]).unwrap();
        let width = all.shape().iter().skip(2).product();
        all.to_f64().chunks(width).map(<[f64]>::to_vec).collect()
    }

    fn column(&self, key: &str) -> Vec<f64> {
        self.rows(key).concat()
    }
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64, place: &str) {
    let is_close = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_close && actual.len() >= expected.len(), "{place}: {actual:?} != {expected:?}");
}

fn check(task: &'static Task, file: &Path) {
    let id = task.ids()[0];
    let mut trace = Trace { arrays: Arrays::read(file).unwrap(), episode: 0 };
    for episode in 0..trace.arrays.get("seed").unwrap().unwrap().len() {
        trace.episode = episode;
        let (seed, length) = (trace.column("seed")[0] as u64, trace.column("length")[0] as usize);
        let (states, observations) = (trace.rows("states"), trace.rows("observations"));
        let [actions, rewards, terminated, truncated] =
            ["actions", "rewards", "terminated", "truncated"].map(|key| trace.column(key));
        assert_close(&task.start(seed), &states[0], 0.0, &format!("{id} seed {seed}"));

        let mut replay = task.open(1);
        let mut slots = [Slot { order: Order::Reset { seed }, ..Slot::default() }];
        replay.advance(&mut slots).unwrap();
        assert_close(&slots[0].observation, &observations[0], 1e-7, id);
        for step in 0..length {
            let place = format!("{} seed {seed} step {step}", file.display());
            let mut state = State::default();
            state[..states[step].len()].copy_from_slice(&states[step]);
            let (reward, _) = (task.step)(&mut state, actions[step]);
            assert_close(&state, &states[step + 1], 1e-9, &place);
            assert_close(&[reward], &[rewards[step]], 1e-6, &place);

            // An open-loop CartPole doubles a last digit every few steps.
            if id != "CartPole-v1" || step < 200 {
                (slots[0].order, slots[0].action) = (Order::Step, vec![actions[step]]);
                replay.advance(&mut slots).unwrap();
                let [slot] = &slots;
                assert_close(&slot.observation, &observations[step + 1], 1e-5, &place);
                assert_close(&[slot.reward], &[rewards[step]], 1e-5, &place);
                let ends = (terminated[step] != 0.0, truncated[step] != 0.0);
                assert_eq!((slot.terminated, slot.truncated), ends, "{place}");
            }
        }
    }
}

fn check_all(folder: &Path, suffix: &str) {
    let tasks = built_in::ALL.iter().filter_map(|&one| (one as &dyn Any).downcast_ref::<Task>());
    let checked =
        tasks.map(|task| check(task, &folder.join(format!("{}.{suffix}", task.ids()[0]))));
    assert!(checked.count() >= 5);
}

#[test]
fn episodes_that_reach_goals_and_time_limits_are_gymnasiums() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/traces");
    check_all(&fixtures, "scripted.golden.npz");
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn every_trace_in_the_reference_data_replays() {
    let folder = PathBuf::from(std::env::var_os("RLDB_TEST_DATA").unwrap()).join("envs");
    check_all(&folder, "golden.npz");
    check_all(&folder, "scripted.golden.npz");
}
