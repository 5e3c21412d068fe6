//! The diagnosis, on a small policy that is worked out here. Logs of real ones are in `tests/e2e`.

use rand::Rng;
use rldb_record::DiagnosisCode::{self, Clip, Early, Late, Order, Scale, Unknown};

use super::*;
use crate::{ACTIONS, Portion, Rounding};

const WIDTH: usize = 3;
type Actions = Vec<[f64; WIDTH]>;

/// Each action is a mix of two waves, plus `memory` times the action before.
struct Bench {
    rows: usize,
    memory: f64,
    speed: f64,
    starts: Vec<usize>,
    logged: Actions,
    state: [f64; WIDTH],
    replayed_rows: usize,
}

impl Bench {
    fn new(rows: usize, memory: f64) -> Bench {
        let (logged, state) = (Vec::new(), [0.0; WIDTH]);
        Bench { rows, memory, speed: 1.0, starts: Vec::new(), logged, state, replayed_rows: 0 }
    }

    fn actions(&mut self, rows: usize, variant: Variant) -> Actions {
        let act = |row: usize| {
            let is_start =
                if row == 0 { !variant.is_disturbed } else { self.starts.contains(&row) };
            let skips_reset = variant.state == State::NeverReset && row > 0;
            if variant.state == State::NeverCarried || (is_start && !skips_reset) {
                self.state = [0.0; WIDTH];
            }
            for (joint, value) in self.state.iter_mut().enumerate() {
                let phase = self.speed * row as f64 + 2.0 * joint as f64 + 1.0;
                *value = self.memory * *value + (0.31 * phase).sin() + 0.5 * (1.13 * phase).cos();
            }
            self.state
        };
        (0..rows).map(act).collect()
    }

    fn judge(&mut self, variant: Variant, change: impl FnOnce(&mut Actions)) -> Replay {
        self.logged = self.actions(self.rows, variant);
        change(&mut self.logged);
        let subject = Subject {
            names: ["hip", "knee", "foot"].map(String::from).into(),
            is_recurrent: self.memory > 0.0,
            starts_episode: self.starts.contains(&0),
            ..Subject::default()
        };
        let mut replay = fill!(Replay { passed: true });
        judge(self, &subject, &mut replay).unwrap();
        assert_eq!(replay.passed, replay.diagnosis.is_none());
        replay
    }
}

impl Replays for Bench {
    fn run(&mut self, variant: Variant, max_rows: usize, take: &mut dyn FnMut(Row)) -> Result<()> {
        let rows = self.rows.min(max_rows);
        self.replayed_rows += rows;
        let outputs = Outputs { actions: self.actions(rows, variant).concat(), scores: Vec::new() };
        let starts = (0..rows).map(|row| self.starts.contains(&row)).collect();
        let arrays = vec![(ACTIONS.to_owned(), self.logged[..rows].concat())];
        let portion = Portion { first_row: 0, rows, starts, arrays };
        let limits = Limits { absolute: 1e-4, relative: 0.0, of_row: 1e-5 };
        let mut comparer = Comparer::new(limits, Rounding::None, false);
        comparer.rows(&portion, &portion.arrays[0].1, &[outputs]).into_iter().for_each(take);
        Ok(())
    }
}

fn judged(rows: usize, change: impl FnOnce(&mut Actions)) -> Replay {
    Bench::new(rows, 0.0).judge(Variant::default(), change)
}

fn each(change: impl Fn(&mut [f64; WIDTH])) -> impl FnOnce(&mut Actions) {
    move |rows| rows.iter_mut().for_each(change)
}

fn codes(replay: &Replay) -> Vec<DiagnosisCode> {
    replay.diagnosis.iter().chain(&replay.findings).map(|fault| fault.code).collect()
}

fn how(replay: &Replay) -> (DiagnosisCode, &str) {
    let fault = replay.diagnosis.as_ref().unwrap();
    (fault.code, fault.how.as_deref().unwrap_or_default())
}

#[test]
fn each_fault_is_named_with_its_joints_and_its_size() {
    assert!(judged(60, |_| {}).passed);
    let late = judged(60, |rows| rows.rotate_right(2)).diagnosis.unwrap();
    assert_eq!((late.code, late.shift_rows), (Late, Some(2)));
    assert_eq!(codes(&judged(60, |rows| rows.rotate_left(1))), [Early]);

    let order = judged(60, each(|row| row.swap(0, 2))).diagnosis.unwrap();
    assert_eq!(
        (order.joints.join(" "), order.holds.join(" ")),
        ("hip foot".into(), "foot hip".into())
    );

    let scale = judged(60, each(|row| row[1] = 0.25 * row[1] - 0.8)).diagnosis.unwrap();
    assert_eq!((scale.code, &scale.joints[..]), (Scale, &["knee".to_owned()][..]));
    assert!((scale.scale[0] - 0.25).abs() < 1e-9 && (scale.offset[0] + 0.8).abs() < 1e-9);

    let clip = judged(60, each(|row| row[2] = row[2].min(0.9))).diagnosis.unwrap();
    assert_eq!((clip.code, clip.low, clip.high), (Clip, vec![None], vec![Some(0.9)]));
}

#[test]
fn faults_together_are_each_named() {
    let all = judged(200, |rows| {
        each(|row| *row = [row[1], row[2], row[0]].map(|it| 0.5 * it.clamp(-1.2, 1.2) + 0.1))(rows);
        rows.rotate_right(1);
    });
    assert_eq!(codes(&all), [Late, Order, Scale, Clip]);
}

#[test]
fn what_only_resembles_a_known_fault_is_unknown() {
    let changes: [&dyn Fn(&mut Actions); 7] = [
        &|rows| each(|row| row[0] = row[0].tanh())(rows),
        &|rows| each(|row| row[0] = row[1])(rows),
        &|rows| each(|row| row[0] = 0.0)(rows),
        &|rows| each(|row| row[0] = row[0].signum())(rows),
        &|rows| rows[0][0] += 0.5,
        &|rows| rows[30..].rotate_right(1),
        &|rows| rows.iter_mut().max_by(|a, b| a[0].total_cmp(&b[0])).unwrap()[0] -= 0.001,
    ];
    for (number, change) in changes.iter().enumerate() {
        assert_eq!(codes(&judged(60, change)), [Unknown], "change {number}");
    }
    // A line goes through any few points.
    assert_eq!(codes(&judged(3, each(|row| row[0] *= 2.0))), [Unknown]);
}

#[test]
fn one_wrong_row_in_a_long_log_is_found_and_shown_and_spoils_any_name() {
    let spike = judged(9000, |rows| rows[7777][1] += 0.01);
    let fault = spike.diagnosis.as_ref().unwrap();
    assert_eq!(
        (fault.first_row, fault.last_row, spike.mismatched_rows),
        (Some(7777), Some(7777), 1)
    );
    assert!(spike.shown_rows.contains(&7777) && spike.shown_rows.len() == 600);
    assert_eq!(spike.joints[1].logged.len(), 600);
    let spoiled = judged(9000, |rows| {
        rows.rotate_right(1);
        rows[7777][1] += 0.01;
    });
    assert_eq!(codes(&spoiled), [Unknown]);
}

#[test]
fn a_row_that_has_blown_up_excuses_no_other() {
    let actions = Vec::from_iter((0..50).map(|row| if row == 20 { 1e8 } else { 1.0 }));
    let outputs = [1.0, 1.0 + 1e-6].map(|factor: f64| Outputs {
        actions: actions.iter().map(|action| factor * action).collect(),
        scores: Vec::new(),
    });
    let portion = Portion { rows: 50, starts: vec![false; 50], ..Portion::default() };
    let limits = Limits { absolute: 1e-4, relative: 0.0, of_row: 1e-5 };
    let rows = Comparer::new(limits, Rounding::None, false).rows(&portion, &actions, &outputs);
    assert!(rows[21].cells[0].slack < 1e-5 && rows[20].cells[0].slack > 100.0);
}

#[test]
fn nan_never_passes_unless_a_shift_has_left_it() {
    assert_eq!(how(&judged(60, |rows| rows[9][0] = f64::NAN)), (Unknown, "not_finite"));
    assert_eq!(codes(&judged(60, each(|row| *row = [f64::INFINITY; WIDTH]))), [Unknown]);
    let shifted = judged(60, |rows| {
        rows.rotate_right(1);
        rows[0] = [f64::NAN; WIDTH];
    });
    assert_eq!(codes(&shifted), [Late]);
}

#[test]
fn a_robot_that_stands_still_shows_an_order_and_no_scale_or_delay() {
    let still = |change: &dyn Fn(&mut Actions)| {
        Bench { speed: 0.0, ..Bench::new(60, 0.0) }.judge(Variant::default(), change)
    };
    assert_eq!(codes(&still(&|rows| each(|row| row.swap(0, 1))(rows))), [Order]);
    assert_eq!(how(&still(&|rows| each(|row| row[0] *= 0.5)(rows))), (Unknown, "still"));
    assert_eq!(codes(&still(&|rows| rows[0] = [0.0; WIDTH])), [Unknown]);
}

#[test]
fn state_that_is_mishandled_is_named_in_short_and_long_logs() {
    for rows in [100, 6000] {
        let with = |state| {
            let mut bench = Bench { starts: vec![0, 50, 2100], ..Bench::new(rows, 0.8) };
            bench.judge(Variant { state, ..Variant::default() }, |_| {})
        };
        assert!(with(State::Carried).passed);
        assert_eq!(how(&with(State::NeverCarried)), (DiagnosisCode::State, "never_carried"));
        assert_eq!(how(&with(State::NeverReset)), (DiagnosisCode::State, "never_reset"));
    }
}

#[test]
fn an_unknown_start_is_excused_only_while_it_fades() {
    let mid_run = |rows, starts, change: &dyn Fn(&mut Actions)| {
        let mut bench = Bench { state: [2.0, -1.0, 0.5], starts, ..Bench::new(rows, 0.8) };
        bench.judge(Variant { is_disturbed: true, ..Variant::default() }, change)
    };
    let clean = mid_run(100, vec![], &|_| {});
    assert_eq!((clean.passed, clean.settled_row), (true, Some(44)));
    assert_eq!(how(&mid_run(50, vec![], &|_| {})), (DiagnosisCode::State, "unsettled"));
    assert_eq!(how(&mid_run(100, vec![0], &|_| {})), (DiagnosisCode::State, "not_reset"));
    assert_eq!(codes(&mid_run(150, vec![], &|rows| rows.rotate_right(1))), [Late]);
    let spike = mid_run(100, vec![], &|rows| rows[90][0] += 0.01).diagnosis.unwrap();
    assert_eq!((spike.code, spike.first_row), (Unknown, Some(90)));

    let at_start = |rows: &mut Actions| rows[..5].iter_mut().for_each(|row| row[0] += 0.2);
    assert_eq!(codes(&Bench::new(100, 0.8).judge(Variant::default(), at_start)), [Unknown]);
}

#[test]
fn actions_that_are_faded_in_are_no_unknown_start() {
    for starts in [vec![], vec![0]] {
        let replay = Bench { starts, ..Bench::new(100, 0.8) }.judge(Variant::default(), |rows| {
            for (row, action) in rows.iter_mut().enumerate() {
                *action = action.map(|it| it * (1.0 - 0.8f64.powi(row as i32 + 1)));
            }
        });
        assert_eq!(codes(&replay), [Unknown]);
    }
}

#[test]
fn an_integrators_unknown_start_is_not_called_an_offset() {
    let mut bench = Bench { state: [2.0, -1.0, 0.5], ..Bench::new(100, 1.0) };
    let replay = bench.judge(Variant { is_disturbed: true, ..Variant::default() }, |_| {});
    assert_eq!(codes(&replay), [Unknown]);
}

#[test]
fn a_long_log_is_replayed_only_a_few_times_whatever_is_wrong() {
    let mut bench = Bench { starts: vec![0, 500], ..Bench::new(20_000, 0.8) };
    let replay = bench.judge(Variant::default(), each(|row| row[0] = row[0].tanh()));
    assert_eq!(codes(&replay), [Unknown]);
    assert!(bench.replayed_rows < 7 * bench.rows, "{}", bench.replayed_rows);
}

#[test]
fn a_wrong_value_in_the_first_rows_is_not_excused_as_a_clip() {
    for (rows, starts) in [(2, vec![]), (2, vec![0]), (3, vec![]), (3, vec![0])] {
        let mut bench = Bench { starts, ..Bench::new(rows, 0.5) };
        // The foot's last value is its largest, so a limit there accounts for the whole log.
        let replay = bench.judge(Variant::default(), |logged| logged[rows - 1][2] -= 0.3);
        assert!(!replay.passed, "{}", replay.summary);
    }
}

#[test]
fn fuzz_logged_actions() {
    rldb_fuzz::Target::new("logged actions").usual_runs(30).cases(|random| {
        let rows = random.random_range(1..40);
        let mut bench = Bench::new(rows, [0.0, 0.5][random.random_range(0..2)]);
        bench.starts = vec![0, random.random_range(0..rows)];
        let odd = [0.0, -1.0, 0.25, 1e-320, f64::MAX, f64::MIN, f64::INFINITY, f64::NAN];
        let [scale, value] = [(); 2].map(|()| odd[random.random_range(0..odd.len())]);
        let (row, joint) = (random.random_range(0..rows), random.random_range(0..WIDTH));
        let replay = bench.judge(Variant::default(), |logged| match random.random_range(0..4) {
            0 => logged.rotate_left(row),
            1 => logged[row][joint] = value,
            2 => logged[row..].iter_mut().for_each(|action| action[joint] = value),
            _ => logged.iter_mut().for_each(|it| it[joint] = scale * it[joint] + value),
        });
        let right = bench.actions(rows, Variant::default()).concat();
        let is_right = bench.logged.concat().iter().zip(right).all(|(a, b)| (a - b).abs() <= 2e-4);
        assert!(is_right || !replay.passed, "{}", replay.summary);
        replay.passed
    });
}
