//! Whatever numbers a log holds, the search for a wrong term ends, and its figures can be written.

use std::sync::Arc;

use rand::Rng;
use rldb_fuzz::{Random, Target};
use rldb_replay::sensors::{Orientation, QuaternionOrder};
use rldb_replay::terms::{self, ACTED, LOGGED, Policy, Ranges, Scan};
use rldb_replay::timing::{Periods, unit_of};
use rldb_replay::{Portion, Rebuilder};
use rldb_task::Task;

const TASK: &str = "
robot: none.xml
timestep: 0.01
decimation: 2
joints: [hip, wheel]
default_pose: [0.5, 0]
kp: 1
kd: 1
action: {scale: [0.25, 0], clip: 2, target_clip: 1}
observation:
- input: now
  terms: [{name: gravity}, {name: command, clip: 1}, {name: clock, hz: 10, phases: [0], standing: 0}]
- input: past
  terms: [{name: joint_pos, scale: [1, 0]}, {name: last_action}]
  history: {length: 2, layout: by_step, order: newest_first, fill: zeros}
episode: {start_height: 1, fall_height: 0.5, commands: {vx: 1, vy: 0, yaw_rate: 0}}
";
const WIDTH: usize = 15;

fn numbers(random: &mut Random, count: usize) -> Vec<f64> {
    let odd = [0.0, 1.0, -1.0, f64::NAN, f64::INFINITY, f64::MAX, f64::MIN, 1e-320];
    let rarity = 1 + random.random_range(0..200);
    let number = |_| match random.random_range(0..rarity) {
        0 => odd[random.random_range(0..odd.len())],
        _ => random.random_range(0..2001) as f64 / 1000.0 - 1.0,
    };
    (0..count).map(number).collect()
}

#[test]
fn fuzz_terms_and_time_stamps() {
    let task = Arc::new(Task::parse(TASK).unwrap());
    Target::new("terms and time stamps").usual_runs(30).cases(|random| {
        let rows = 1 + random.random_range(0..8);
        let mut log = Portion { rows, ..Portion::default() };
        log.starts = (0..rows).map(|_| random.random_range(0..5) == 0).collect();
        for (key, width) in [
            ("quat", 4),
            ("gyro", 3),
            ("command", 3),
            ("joint_pos", 2),
            (ACTED, 3),
            (LOGGED, WIDTH),
        ] {
            log.arrays.push((key.to_owned(), numbers(random, rows * width)));
        }
        QuaternionOrder::default().add(&log, "quat");

        let rebuilder =
            Rebuilder::new(&task, Orientation::Quaternion { key: "quat", is_w_first: true });
        let mut pass = |visit: &mut dyn FnMut(&mut Portion) -> bool| {
            visit(&mut log.clone());
            Ok(())
        };
        let mut scan = Scan::new(rebuilder, &mut pass, false, 1e-5);
        let mut ranges = Ranges::new(&task, &[0.0; WIDTH]);
        terms::find_start_s(&mut scan, None).unwrap();
        for fault in terms::compare(&mut scan, Some(&mut ranges)).unwrap() {
            assert!(fault.scale.iter().chain(&fault.offset).all(|it| it.is_finite()), "{fault:?}");
        }
        ranges.finish();
        if random.random_range(0..10) == 0 {
            let mut act = |observations: &[f64], _: &[bool]| {
                Ok(observations.chunks(WIDTH).flat_map(|row| [row[0], row[7]]).collect())
            };
            let mut policy = Policy { act: &mut act, is_recurrent: random.random_range(0..2) == 0 };
            terms::suspects(&mut scan, &mut policy, random.random_range(0..rows)).unwrap();
        }

        let (stamps, mut periods) = (numbers(random, rows), Periods::default());
        unit_of(&stamps, None);
        stamps.iter().enumerate().for_each(|(row, &stamp)| periods.add(row, stamp, false));
        let figures = periods.timing().map(|it| [it.rate_hz, it.jitter_ms, it.longest_gap_ms]);
        assert!(figures.iter().flatten().all(|it| it.is_finite()), "{figures:?} of {stamps:?}");
        figures.is_some()
    });
}
