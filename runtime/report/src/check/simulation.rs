//! How often the gate raises a false alarm, and how often it finds a real regression, on
//! simulated measurements.

use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use rldb_record::{Deadline, Latency, fill};

use super::finding::{Finding, Status};
use super::latency::Part;
use super::noise::SignificanceLevel;
use super::reward::{Returns, Tolerance};
use super::{latency, misses, reward};
use crate::statistics::median;

const TRIALS: usize = 200;
const MAX_FALSE_ALARMS: f64 = 0.05;
const MIN_DETECTIONS: f64 = 0.9;
/// One run on each side says little about a noisy machine, so the gate has to allow for more noise.
const MIN_DETECTIONS_IN_A_NOISY_RUN: f64 = 0.85;

/// The share of the trials in which the gate finds a regression.
fn alarms(mut trial: impl FnMut(&mut Pcg64) -> Finding) -> f64 {
    let mut random = Pcg64::seed_from_u64(0);
    let failed = (0..TRIALS).filter(|_| trial(&mut random).status == Status::Worse);
    failed.count() as f64 / TRIALS as f64
}

#[track_caller]
fn check(false_alarms: f64, detections: f64, min_detections: f64) {
    println!("false alarms {false_alarms}, detections {detections}");
    assert!(false_alarms <= MAX_FALSE_ALARMS, "{false_alarms} false alarms");
    assert!(detections >= min_detections, "{detections} detections");
}

fn normal(random: &mut Pcg64) -> f64 {
    random.sample(StandardNormal)
}

/// Each spread is the standard deviation of the logarithm of the latency.
#[derive(Clone, Copy)]
struct Machine {
    between_runs: f64,
    between_rounds: f64,
    repeats: usize,
}

/// Simulates one benchmark, in which `slow_share` of the samples take ten times as long.
fn timed(random: &mut Pcg64, machine: Machine, median_ms: f64, slow_share: f64) -> Latency {
    let of_run = machine.between_runs * normal(random);
    let mut samples = Vec::new();
    for _ in 0..10 {
        let level = median_ms * (of_run + machine.between_rounds * normal(random)).exp();
        for _ in 0..50 {
            let stall = if random.random_bool(slow_share) { 10.0 } else { 1.0 };
            samples.push(level * stall * (0.05 * normal(random)).exp());
        }
    }
    let round_p50_ms = Some(samples.chunks(50).map(median).collect());
    samples.sort_by(f64::total_cmp);
    let [p50_ms, p95_ms, p99_ms, p999_ms] = [250, 474, 494, 499].map(|rank| samples[rank]);
    fill!(Latency { runs: Some(500), p50_ms, p95_ms, p99_ms, p999_ms, round_p50_ms })
}

/// `sides` has the median and the share of slow samples of the baseline, and then of the new runs.
fn latency_alarms(part: Part, tolerance: f64, machine: Machine, sides: [(f64, f64); 2]) -> f64 {
    alarms(|random| {
        let [old, new]: [Vec<Latency>; 2] = sides.map(|(median_ms, slow_share)| {
            (0..machine.repeats).map(|_| timed(random, machine, median_ms, slow_share)).collect()
        });
        let [old, new]: [Vec<&Latency>; 2] = [old.iter().collect(), new.iter().collect()];
        latency::judge(part, [&old, &new], tolerance, SignificanceLevel::among(2))
    })
}

const QUIET: Machine = Machine { between_runs: 0.02, between_rounds: 0.02, repeats: 1 };

fn check_median(machine: Machine, slowdown: f64, min_detections: f64) {
    let alarms = |new| latency_alarms(Part::Median, 0.1, machine, [(1.0, 0.0), (new, 0.0)]);
    check(alarms(1.0), alarms(slowdown), min_detections);
}

#[test]
fn one_run_on_a_quiet_machine_finds_a_fifth_more_latency() {
    check_median(QUIET, 1.2, MIN_DETECTIONS);
}

#[test]
fn one_run_on_a_noisy_machine_finds_twice_the_latency() {
    let noisy = Machine { between_runs: 0.1, between_rounds: 0.15, repeats: 1 };
    check_median(noisy, 2.0, MIN_DETECTIONS_IN_A_NOISY_RUN);
}

#[test]
fn repeats_see_the_noise_between_runs_that_rounds_cannot() {
    let drifting = Machine { between_runs: 0.15, between_rounds: 0.02, repeats: 5 };
    check_median(drifting, 1.5, MIN_DETECTIONS);
}

#[test]
fn a_slower_tail_is_found_and_chance_stalls_are_not() {
    let alarms = |old, new| latency_alarms(Part::Tail, 0.25, QUIET, [(1.0, old), (1.0, new)]);
    // At 1% of stalls, chance alone decides whether P99 is one of them.
    check(alarms(0.01, 0.01), alarms(0.0, 0.03), MIN_DETECTIONS);
}

/// Simulates ten seconds at 500 Hz, where a stall makes up to `burst` ticks late.
fn looped(random: &mut Pcg64, stall_share: f64, burst: u64) -> Deadline {
    let stalls = (0..5000).filter(|_| random.random_bool(stall_share)).count();
    let bursts: Vec<u64> = (0..stalls).map(|_| random.random_range(1..=burst)).collect();
    let worst_ms = 2.0 * bursts.iter().copied().max().unwrap_or(0) as f64 + 1.0;
    let misses = bursts.iter().sum();
    fill!(Deadline { rate_hz: Some(500.0), ticks: 5000, misses, worst_response_ms: Some(worst_ms) })
}

#[test]
fn more_misses_are_found_and_bursts_raise_no_alarm() {
    let alarms = |shares: [f64; 2], burst| {
        alarms(|random| {
            let [old, new] = shares.map(|share| looped(random, share, burst));
            misses::judge([&[&old], &[&new]], 0.001, SignificanceLevel::among(3))
        })
    };
    check(alarms([0.002, 0.002], 1), alarms([0.002, 0.008], 1), MIN_DETECTIONS);
    check(alarms([0.001, 0.001], 20), alarms([0.001, 0.007], 20), MIN_DETECTIONS);
}

#[test]
fn a_loop_that_never_catches_up_is_not_one_unlucky_burst() {
    let run = |misses, worst_ms| {
        let worst_response_ms = Some(worst_ms);
        fill!(Deadline { rate_hz: Some(50.0), ticks: 100, misses, worst_response_ms })
    };
    let finding =
        misses::judge([&[&run(0, 1.0)], &[&run(100, 2000.0)]], 0.001, SignificanceLevel::among(30));
    assert_eq!(finding.status, Status::Worse);
}

#[test]
fn chunks_that_meet_their_deadline_are_worse_if_they_begin_to_stall_the_loop() {
    let [old, new, plain] = [Some(0), Some(100), None]
        .map(|blocking_misses| fill!(Deadline { ticks: 100, blocking_misses }));
    let judge = |new| misses::judge_blocking([&[&old], &[new]], 0.001, SignificanceLevel::among(4));
    assert_eq!(judge(&new).unwrap().status, Status::Worse);
    assert!(judge(&plain).is_none());
}

#[test]
fn shared_seeds_find_a_smaller_loss_of_negative_reward_than_others_can() {
    let alarms = |loss: f64, new_seed: u64| {
        alarms(|random| {
            let starts: Vec<f64> = (0..100).map(|_| -150.0 + 80.0 * normal(random)).collect();
            let [old, new] = [(0, 0.0), (new_seed as usize, loss)].map(|(first, loss)| {
                let returns = starts[first..][..50].iter();
                returns.map(|start| start - loss + 10.0 * normal(random)).collect::<Vec<_>>()
            });
            let old = Returns { first_seed: Some(0), values: &old };
            let new = Returns { first_seed: Some(new_seed), values: &new };
            reward::judge([&[old], &[new]], Tolerance::Share(0.05), SignificanceLevel::among(2))
        })
    };
    check(alarms(0.0, 0), alarms(15.0, 0), MIN_DETECTIONS);
    check(alarms(0.0, 50), alarms(60.0, 50), MIN_DETECTIONS);
    assert!(alarms(15.0, 50) < 0.5 && alarms(-60.0, 0) == 0.0);
}
